// Muster is a distributed matchmaker on NATS JetStream. Run it with --help for its commands.
package main

import (
	"os"

	"github.com/mustermm/muster/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr)) }
