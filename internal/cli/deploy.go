package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/mattn/go-isatty"

	"github.com/mustermm/muster/internal/rollout"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

type deployCommands struct {
	Drain   drainCmd   `cmd:"" group:"Deploying" help:"Close a server softly, or announce its restart."`
	Target  targetCmd  `cmd:"" group:"Deploying" help:"Show or set the build that moved players must land on."`
	Rollout rolloutCmd `cmd:"" group:"Deploying" help:"Replace every server that is not of a build, in waves."`
}

type drainCmd struct {
	adminFlags
	Server   string         `arg:"" help:"The server's id."`
	Wait     bool           `xor:"how" help:"Return once the server has closed. An arena first plays out its matches."`
	In       *time.Duration `xor:"how" placeholder:"DURATION" help:"Only announce a restart this far ahead."`
	Withdraw bool           `xor:"how" help:"Take an announcement back."`
}

func (c *drainCmd) Run(out io.Writer, progress console) (err error) {
	ctx, admin := context.Background(), c.client()
	outcome := "is draining"
	switch {
	case c.In != nil:
		outcome = fmt.Sprintf("has been told of a restart in %v", *c.In)
		_, err = admin.AnnounceRestart(ctx, &musterv1.AnnounceRestartRequest{
			Server: c.Server, Announcement: &musterv1.Announcement{InSeconds: c.In.Seconds(), Source: "operator"},
		})
	case c.Withdraw:
		outcome = "has no restart planned"
		_, err = admin.AnnounceRestart(ctx, &musterv1.AnnounceRestartRequest{Server: c.Server})
	case c.Wait:
		outcome, err = c.wait(ctx, newDisplay(progress))
	default:
		_, err = admin.DrainServer(ctx, &musterv1.DrainServerRequest{Server: c.Server})
	}
	if err == nil {
		_, err = fmt.Fprintf(out, "%q %s\n", c.Server, outcome)
	}
	return err
}

func (c *drainCmd) wait(ctx context.Context, progress *display) (outcome string, err error) {
	defer progress.clear()
	drained, err := rollout.Drain(ctx, c.client(), c.Server, func(s *musterv1.ServerStatus) {
		line := fmt.Sprintf("draining %q: %d players", s.Id, s.Population)
		if s.Role == musterv1.ServerRole_SERVER_ROLE_ARENA {
			line += fmt.Sprintf(", %d matches", s.Used)
		}
		progress.show(line)
	})
	outcome = fmt.Sprintf("has closed; meanwhile %d players were moved and %d dropped", drained.Migrated, drained.Dropped)
	if err == nil && drained.Dropped > 0 {
		err = fmt.Errorf("%q %s", c.Server, outcome)
	}
	return outcome, err
}

type targetCmd struct {
	adminFlags
	Build string `arg:"" optional:"" help:"The build. Without it, the target is shown."`
	Clear bool   `help:"Let moved players land on any build."`
}

func (c *targetCmd) Validate() error {
	if c.Clear && c.Build != "" {
		return errors.New("give a build or --clear, not both")
	}
	return nil
}

func (c *targetCmd) Run(out io.Writer) error {
	ctx, admin := context.Background(), c.client()
	if c.Clear || c.Build != "" {
		if _, err := admin.SetTarget(ctx, &musterv1.SetTargetRequest{Build: c.Build}); err != nil {
			return err
		}
	}
	status, err := admin.GetStatus(ctx, &musterv1.GetStatusRequest{})
	if err != nil {
		return err
	}
	line := "no target: moved players land on any build"
	if status.TargetBuild != "" {
		var lobbies int32
		for _, group := range status.Fleet {
			if group.Build == status.TargetBuild && group.Role == musterv1.ServerRole_SERVER_ROLE_LOBBY &&
				group.State == musterv1.ServerState_SERVER_STATE_OPEN {
				lobbies += group.Servers
			}
		}
		line = fmt.Sprintf("the target is build %q; open lobbies of it: %d", status.TargetBuild, lobbies)
	}
	_, err = fmt.Fprintln(out, line)
	return err
}

type rolloutCmd struct {
	adminFlags
	To         string        `required:"" placeholder:"BUILD" help:"The build to end on. To roll back, name the old one."`
	Wave       int           `placeholder:"N" help:"The most servers to drain at a time (default: a tenth of them)."`
	RoomWait   time.Duration `default:"5m" help:"Stop if the build has no room for this long."`
	Timeout    time.Duration `default:"2h" help:"Stop after this long in all, running matches included."`
	MaxDropped int           `placeholder:"N" help:"Stop once more than this many players have been dropped (default: 0)."`
}

func (c *rolloutCmd) Run(out io.Writer, stderr console) error {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()
	context.AfterFunc(ctx, stop)
	progress := newDisplay(stderr)
	end, err := rollout.Run(ctx, c.client(), rollout.Options{
		Build: c.To, Wave: c.Wave, RoomWait: c.RoomWait, Timeout: c.Timeout, MaxDropped: c.MaxDropped, Progress: progress.rollout,
	})
	progress.clear()
	if end.GetState() == musterv1.RolloutState_ROLLOUT_STATE_STOPPED {
		return fmt.Errorf("the rollout stopped at %s: %w. Run it again to carry on, or see `muster target`", rolloutCounts(end), err)
	}
	if err == nil {
		_, err = fmt.Fprintf(out, "every server is on build %q: %s\n", c.To, rolloutCounts(end))
	}
	return err
}

func rolloutCounts(r *musterv1.Rollout) string {
	return fmt.Sprintf("%d of %d servers, %d players moved, %d dropped", r.ServersDone, r.Servers, r.Migrated, r.Dropped)
}

// display shows progress: on a terminal as one line that is redrawn, and elsewhere as a line for each change.
type display struct {
	out      io.Writer
	terminal bool
	last     string
}

const (
	barWidth = 20
	// A line that wrapped could not be redrawn, so wrapping is turned off while one is written.
	eraseLine, wrapOff, wrapOn = "\r\x1b[K", "\x1b[?7l", "\x1b[?7h"
)

func newDisplay(to console) *display {
	file, isFile := to.Writer.(*os.File)
	return &display{out: to, terminal: isFile && isatty.IsTerminal(file.Fd())}
}

func (d *display) show(line string) {
	switch {
	case line == d.last:
	case d.terminal:
		fmt.Fprint(d.out, eraseLine, wrapOff, line, wrapOn)
	default:
		fmt.Fprintln(d.out, line)
	}
	d.last = line
}

func (d *display) clear() {
	if d.terminal {
		fmt.Fprint(d.out, eraseLine)
	}
}

func (d *display) rollout(r *musterv1.Rollout) {
	if r.State != musterv1.RolloutState_ROLLOUT_STATE_RUNNING {
		return
	}
	line := rolloutCounts(r) + "; " + r.Detail
	if d.terminal {
		done := int(barWidth * r.ServersDone / max(1, r.Servers))
		line = strings.Repeat("█", done) + strings.Repeat("░", barWidth-done) + " " + line
	}
	d.show(line)
}
