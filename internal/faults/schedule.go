package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// fault is one entry of a schedule.
type fault struct {
	*kind
	number int
	// pick chooses the victim.
	pick int
	// delay runs from the start of the fault's round, and lasts from the harm to its repair.
	delay, lasts time.Duration
}

// round is at most one fault of the cluster and one of an agent, which overlap.
type round []fault

// schedule depends on the options alone. Every kind comes once before any comes twice.
func schedule(opts Options) ([]round, error) {
	kinds, err := chosenKinds(opts.Kinds)
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(opts.Seed, 1))
	var urn []*kind
	for _, k := range kinds {
		urn = append(urn, slices.Repeat([]*kind{k}, k.weight)...)
	}
	if urn == nil {
		urn = slices.Clone(kinds)
	}
	shuffle := func() { random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] }) }
	shuffle()
	for len(kinds) < opts.Faults {
		kinds = append(kinds, urn[random.IntN(len(urn))])
	}
	kinds = kinds[:opts.Faults]
	shuffle()

	var onCluster, onAgents []fault
	for _, k := range kinds {
		f := fault{kind: k, pick: random.IntN(1 << 30), lasts: k.least + time.Duration(random.Int64N(int64(k.most-k.least)+1))}
		if k.name == outage {
			f.lasts = opts.Outage
		}
		if k.onAgent {
			f.delay = time.Duration(random.Int64N(int64(time.Second)))
			onAgents = append(onAgents, f)
		} else {
			onCluster = append(onCluster, f)
		}
	}
	rounds := make([]round, max(len(onCluster), len(onAgents)))
	for _, lane := range [][]fault{onCluster, onAgents} {
		for i, at := range random.Perm(len(rounds))[:len(lane)] {
			rounds[at] = append(rounds[at], lane[i])
		}
	}
	number := 0
	for _, r := range rounds {
		for i := range r {
			number++
			r[i].number = number
		}
	}
	return rounds, nil
}

// chosenKinds takes no names to mean all.
func chosenKinds(names []string) (kinds []*kind, err error) {
	var known []string
	for i := range catalog {
		if known = append(known, catalog[i].name); len(names) == 0 || slices.Contains(names, catalog[i].name) {
			kinds = append(kinds, &catalog[i])
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no fault %q; the faults are %s", name, strings.Join(known, ", "))
		}
	}
	return kinds, nil
}

func needsSkew(rounds []round) bool {
	return slices.ContainsFunc(slices.Concat(rounds...), func(f fault) bool { return strings.HasPrefix(f.name, skewPrefix) })
}
