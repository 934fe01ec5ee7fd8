"""w2v-BERT 2.0: a Conformer that was pretrained on 143 languages."""
