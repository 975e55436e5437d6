# The modes that Muster serves when it is given no configuration.
modes:
  duel:
    teams: {count: 2, size: 1}
    spread: {start: 100, step: 50, every: 5s, cap: 800}
    target_wait: 2s

  arena:
    teams:
      - {name: red, size: 5}
      - {name: blue, size: 5}
    spread: {start: 300, step: 100, every: 5s, cap: 1200}
    target_wait: 3s

  coop:
    teams:
      - {name: crew, size: {min: 2, max: 4}}
    target_wait: 5s
