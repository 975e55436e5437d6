// Package shard divides the queues by mode, region and rating band, and shares them out among
// coordinators. It is pure. A shard says who does the work; no promise rests on it.
package shard

import (
	"fmt"
	"hash/fnv"
	"math"
	"strconv"

	"github.com/mustermm/muster/internal/wire"
)

// Ratings fall into fixed cells, which bands group. The first and last cell take everything beyond.
const (
	CellWidth = 100
	Cells     = 50
)

// Cell is where a ticket waits.
type Cell struct {
	Mode, Region string
	Index        int
}

// CellIndex is the cell of a rating.
func CellIndex(rating float64) int {
	return int(min(max(math.Floor(rating/CellWidth), 0), Cells-1))
}

// Shard is a run of cells, From included and To not.
type Shard struct {
	Mode, Region string
	From, To     int
}

// Split makes the shards of one mode and region from the ascending ratings at which bands meet.
func Split(mode, region string, borders []int) []Shard {
	shards := make([]Shard, 0, len(borders)+1)
	from := 0
	for _, border := range borders {
		to := border / CellWidth
		shards = append(shards, Shard{mode, region, from, to})
		from = to
	}
	return append(shards, Shard{mode, region, from, Cells})
}

// Name is the name of the shard's lease and consumer.
func (s Shard) Name() string {
	queue := wire.Token(s.Mode) + "~" + wire.Token(s.Region)
	// A consumer's name is also a file name.
	if len(queue) > 128 {
		sum := fnv.New64a()
		sum.Write([]byte(queue))
		queue = queue[:100] + strconv.FormatUint(sum.Sum64(), 36)
	}
	return fmt.Sprintf("%s~%d-%d", queue, s.From*CellWidth, s.To*CellWidth)
}

// Borders reports whether two shards are neighbouring bands.
func (s Shard) Borders(other Shard) bool {
	return s.Mode == other.Mode && s.Region == other.Region && (s.To == other.From || other.To == s.From)
}

// Home picks the member that looks after a server. When members come and go, few servers change home.
func Home(server string, members []string) string {
	var home string
	var best uint64
	for _, member := range members {
		sum := fnv.New64a()
		sum.Write([]byte(member))
		sum.Write([]byte(server))
		// FNV alone mixes its last bytes too little to compare sums.
		weight := sum.Sum64()
		weight = (weight ^ weight>>32) * 0x9e3779b97f4a7c15
		if weight ^= weight >> 29; weight >= best {
			home, best = member, weight
		}
	}
	return home
}
