version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore_only:
    # The protocol's specification fixes its package's name.
    PACKAGE_VERSION_SUFFIX:
      - proto/inference
breaking:
  use:
    - FILE
