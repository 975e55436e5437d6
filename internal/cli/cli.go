// Package cli is the muster command.
package cli

import (
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// The exit codes besides 0.
const (
	exitFailure = 1
	exitUsage   = 2
)

type root struct {
	LogLevel  slog.Level `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error."`
	LogFormat string     `default:"text" enum:"text,json" help:"text or json."`

	Dev          devCmd           `cmd:"" traced:"" help:"Run everything in one process, with a stand-in arena."`
	Coordinator  coordinatorCmd   `cmd:"" traced:"" help:"Form matches and reserve servers."`
	LobbyAgent   lobbyAgentCmd    `cmd:"" traced:"" help:"Run the sidecar of a public server."`
	TransitAgent transitAgentCmd  `cmd:"" traced:"" help:"Run the sidecar of a match server."`
	Loadtest     loadtestCmd      `cmd:"" traced:"" help:"Play simulated lobbies and arenas, and audit the promises."`
	Simulate     simulateCmd      `cmd:"" help:"Run the matcher over a file of tickets, on a virtual clock."`
	Check        checkCmd         `cmd:"" help:"Check a configuration file."`
	Operator     operatorCommands `embed:""`
	Deploy       deployCommands   `embed:""`
	Access       accessCommands   `embed:""`
	Import       importCommands   `embed:""`
	Version      versionCmd       `cmd:"" help:"Print the version."`
}

// console is where a command writes what is not its result.
type console struct{ io.Writer }

// Main runs one command and returns its exit code. Results go to stdout; logs, progress and errors to stderr.
func Main(args []string, stdout, stderr io.Writer) int {
	var flags root
	parser := kong.Must(&flags,
		kong.Name("muster"),
		kong.Description("Muster takes players from a queue to the right game server."),
		kong.Writers(stdout, stderr),
		kong.DefaultEnvars("MUSTER"),
		kong.Vars{
			"admin":   "127.0.0.1:7450",
			"lobby":   "127.0.0.1:7451",
			"transit": "127.0.0.1:7452",
			"nats":    defaultNATS,
		},
		kong.BindTo(stdout, (*io.Writer)(nil)),
	)
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(stderr, "muster: %v (see --help)\n", err)
		return exitUsage
	}
	log := flags.logger(stderr)
	stopTracing, err := startTracing(command.Selected(), log)
	if err == nil {
		err = command.Run(log, console{stderr})
		stopTracing()
	}
	if err != nil {
		fmt.Fprintf(stderr, "muster: %v\n", err)
		return exitFailure
	}
	return 0
}

func (r *root) logger(w io.Writer) *slog.Logger {
	opts := &slog.HandlerOptions{Level: r.LogLevel}
	if r.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, opts))
	}
	return slog.New(slog.NewTextHandler(w, opts))
}

type versionCmd struct{}

func (versionCmd) Run(out io.Writer) error {
	version := "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	_, err := fmt.Fprintln(out, "muster", version, runtime.Version())
	return err
}
