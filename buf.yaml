version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  except:
    # Both agents answer Poll, Admit and the presence calls with the same messages, so a game writes them once.
    - RPC_REQUEST_RESPONSE_UNIQUE
