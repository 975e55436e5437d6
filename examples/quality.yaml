# yaml-language-server: $schema=../docs/muster.schema.json
#
# Four common shapes of game. With these targets, players wait about as long as they would under a matcher
# that takes the oldest tickets that fit, so the closer matches cost no extra time.
#
#   muster simulate --config examples/quality.yaml --report report.html
regions: [eu, us, asia]

modes:
  duel:
    teams: {count: 2, size: 1}
    spread: {start: 100, step: 50, every: 10s, cap: 500}
    ping: &ping {start: 60, step: 30, every: 10s, cap: 180}
    target_wait: 2.68s

  arena:
    teams: {count: 2, size: 5}
    spread: {start: 300, step: 100, every: 10s, cap: 900}
    ping: *ping
    target_wait: 2.92s

  global:
    teams: {count: 2, size: 3}
    spread: {start: 200, step: 100, every: 10s, cap: 800}
    ping: *ping
    target_wait: 5.17s

  royale:
    teams: {count: 25, size: 4}
    spread: {start: 600, step: 200, every: 10s, cap: 2000}
    ping: *ping
    target_wait: 3.19s
