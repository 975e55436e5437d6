package game

import "github.com/mustermm/muster/internal/config"

// TeamSizes is how many players each team of a full match has.
func TeamSizes(mode *config.Mode) (sizes []int) {
	for _, team := range mode.Rules.Teams {
		sizes = append(sizes, team.Size)
	}
	return sizes
}

// MatchSize is how many players a full match has.
func MatchSize(mode *config.Mode) (players int) {
	for _, size := range TeamSizes(mode) {
		players += size
	}
	return players
}
