package wire

import "strings"

// SimulatedPrefix starts the build of a server that no real player can reach, such as a load test's.
const SimulatedPrefix = "simulated-"

// Simulated reports whether a server of this build takes only the tickets that name it, and only other such servers' players.
func Simulated(build string) bool { return strings.HasPrefix(build, SimulatedPrefix) }
