#!/usr/bin/env python
from coqui_stt_training.importers.readers.table import main

if __name__ == "__main__":
    main()
