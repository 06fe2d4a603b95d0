version: v2
lint:
  use:
    - STANDARD
  ignore:
    # Its names are fixed by the Open Inference Protocol.
    - inference
