modes:
  duel:
    teams: {count: 2, size: 1}
  arena:
    teams: {count: 2, size: 5}
