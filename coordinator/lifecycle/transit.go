package lifecycle

import (
	"github.com/mustermm/muster/coordinator/record"
	storev1 "github.com/mustermm/muster/proto/muster/store/v1"
	wirev1 "github.com/mustermm/muster/proto/muster/wire/v1"
)

// noteInTransit outlasts the move, whose record is forgotten while its players may still wait in the hall.
func (s *Step) noteInTransit(id string, m *storev1.Match, party *storev1.Party, player string) {
	note := s.Tx.Edit(record.InTransitKey(player)).(*storev1.InTransit)
	note.Hall, note.Instance = m.Server, s.server(m.Server).GetInstance()
	note.Passenger = &wirev1.Passenger{PlayerId: player, RouteId: id, Party: party.Number, Build: m.Build}
}

// RollCall keeps the notes of the players whom a hall has admitted, and returns those from its earlier runs.
func (s *Step) RollCall(hall string, players []string) (inherited []*wirev1.Passenger) {
	for _, player := range players {
		key := record.InTransitKey(player)
		note := record.Get[*storev1.InTransit](s.Tx, key)
		if note.GetHall() != hall {
			continue
		}
		if s.Tx.Edit(key); note.Instance != s.server(hall).GetInstance() {
			inherited = append(inherited, note.Passenger)
		}
	}
	return inherited
}
