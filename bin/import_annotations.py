#!/usr/bin/env python
from coqui_stt_training.importers.readers.annotations import main

if __name__ == "__main__":
    main()
