// Package wire is the contract between agents and coordinators: subjects, limits, errors and the checks
// that both sides apply. It does no I/O.
package wire

// AnyCoordinator is the target that reaches one coordinator, whichever NATS picks.
const AnyCoordinator = "any"

// Every subject that an agent uses holds its own token, so NATS permissions can confine it to them.
const (
	callPrefix  = "muster.call."
	beatPrefix  = "muster.beat."
	hintPrefix  = "muster.hint."
	inboxPrefix = "muster.inbox."

	// AllBeats matches every agent's heartbeat.
	AllBeats = beatPrefix + "*"
)

// CallSubject carries a Call from a server's agent to a coordinator.
func CallSubject(coordinator, server string) string {
	return callPrefix + Token(coordinator) + "." + Token(server)
}

// AllCalls matches every agent's calls to a coordinator.
func AllCalls(coordinator string) string { return callPrefix + Token(coordinator) + ".*" }

// BeatSubject carries a server's Beat to every coordinator.
func BeatSubject(server string) string { return beatPrefix + Token(server) }

// HintSubject carries a Hint to a server's agent.
func HintSubject(server string) string { return hintPrefix + Token(server) }

// InboxPrefix starts every reply subject of a server's agent. Coordinators reply nowhere else.
func InboxPrefix(server string) string { return inboxPrefix + Token(server) + "." }
