// Gogame is a lobby and an arena that embed Muster's agents. It plays a duel between two TCP clients, and then
// replaces the lobby without losing them. Start `muster dev` or `muster coordinator` first.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/mustermm/muster/examples/gogame/client"
	lobbyagent "github.com/mustermm/muster/lobby-agent"
	transitagent "github.com/mustermm/muster/transit-agent"
)

// Tickets name their build, which keeps them off the stand-in arena of `muster dev`.
const oldBuild, newBuild = "gogame-1", "gogame-2"

const registerTimeout = 30 * time.Second

func main() {
	url := flag.String("nats", nats.DefaultURL, "the NATS server of a running Muster")
	flag.Parse()
	log.SetFlags(0)
	log.SetOutput(os.Stdout)
	if err := demonstrate(*url); err != nil {
		fmt.Fprintln(os.Stderr, "gogame:", err)
		os.Exit(1)
	}
}

func demonstrate(url string) error {
	nc, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return fmt.Errorf("is muster dev running at %s? %w", url, err)
	}
	defer nc.Close()
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

	log.Print("== A match")
	arena, err := start(newArena(nc, transitagent.Options{
		ID: "arena-1", Build: oldBuild, Modes: []string{"duel"}, Logger: warnings,
	}))
	if err != nil {
		return err
	}
	defer arena.shutDown()
	oldLobby, err := start(newLobby(nc, lobbyagent.Options{
		ID: "lobby-1", Build: oldBuild, Shutdown: lobbyagent.Shutdown{NextBuild: newBuild}, Logger: warnings,
	}))
	if err != nil {
		return err
	}
	defer oldLobby.shutDown()

	var players []*client.Client
	for _, id := range []string{"ana", "ben"} {
		c, err := client.Join(oldLobby.address(), id, log.Printf)
		if err != nil {
			return err
		}
		defer c.Leave()
		if err := c.Say("queue"); err != nil {
			return err
		}
		players = append(players, c)
	}
	if err := await(players, "queued", "welcome arena-1", "started", "winner", "welcome lobby-1"); err != nil {
		return err
	}

	log.Print("== A soft shutdown")
	nextLobby, err := start(newLobby(nc, lobbyagent.Options{ID: "lobby-2", Build: newBuild, Logger: warnings}))
	if err != nil {
		return err
	}
	defer nextLobby.shutDown()
	oldLobby.terminate()
	err = await(players, "closing", "welcome lobby-2")
	oldLobby.shutDown()

	log.Print("== Everyone logs off")
	for _, c := range players {
		c.Leave()
	}
	return err
}

// await lets the players play at the same time, until each has heard these lines.
func await(players []*client.Client, lines ...string) error {
	errs := make([]error, len(players))
	var playing sync.WaitGroup
	for i, c := range players {
		playing.Go(func() { errs[i] = c.Await(lines...) })
	}
	playing.Wait()
	return errors.Join(errs...)
}

// process stands for a game server's own process, where signal.NotifyContext would give the context.
type process struct {
	*server
	terminate context.CancelFunc
	exited    chan struct{}
}

func start(s *server, err error) (*process, error) {
	if err != nil {
		return nil, err
	}
	ctx, terminate := context.WithCancel(context.Background())
	p := &process{s, terminate, make(chan struct{})}
	go func() {
		defer close(p.exited)
		if err := s.run(ctx); err != nil {
			log.Printf("%s: %v", s.name, err)
		}
	}()
	select {
	case <-s.agent.Ready():
		log.Printf("%s is open at %s", s.name, s.address())
		return p, nil
	case <-p.exited:
	case <-time.After(registerTimeout):
	}
	terminate()
	return nil, fmt.Errorf("%s could not register with a coordinator", s.name)
}

func (p *process) shutDown() {
	p.terminate()
	<-p.exited
}
