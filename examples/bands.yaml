# yaml-language-server: $schema=../docs/muster.schema.json
#
# One busy mode in sixteen rating bands, so that up to about eight coordinators can share it evenly.
modes:
  duel:
    teams: {count: 2, size: 1}
    spread: {start: 100, step: 50, every: 5s, cap: 800}
    target_wait: 2s
    bands: [800, 900, 1000, 1100, 1200, 1300, 1400, 1500, 1600, 1700, 1800, 1900, 2000, 2100, 2200]
