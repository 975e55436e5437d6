package game

import "github.com/mustermm/muster/internal/config"

// MatchSize is how many players a full match of the mode has.
func MatchSize(mode *config.Mode) (players int) {
	for _, team := range mode.Rules.Teams {
		players += team.Size
	}
	return players
}
