package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mustermm/muster/internal/proctest"
)

// Process is a program that can be stopped and started again, on the same ports and with the same log.
// One goroutine at a time may act on it.
type Process struct {
	// Name is also the name of its log.
	Name string
	// Links carry all of its traffic to and from NATS.
	Links Links
	// Binary, Args and Env say what the next Start runs.
	Binary    string
	Args, Env []string

	rig       *Rig
	address   string
	readyPath string
	child     *child
}

// child is one run of a Process.
type child struct {
	process *os.Process
	doomed  atomic.Bool
	exited  chan struct{}
	err     error
}

// URL is where it serves HTTP.
func (p *Process) URL() string { return "http://" + p.address }

// Start runs the program. If that cannot be done, or it ends without being told to, the rig fails.
func (p *Process) Start() {
	c := &child{exited: make(chan struct{})}
	started := make(chan struct{})
	p.child = c
	go func() {
		// The child dies with this thread, which must therefore stay.
		runtime.LockOSThread()
		defer close(c.exited)
		cmd, err := p.launch()
		if c.err = err; err == nil {
			c.process = cmd.Process
		}
		close(started)
		if err == nil {
			c.err = cmd.Wait()
		}
		if !c.doomed.Load() {
			p.rig.fail(fmt.Errorf("%s ended by itself: %v", p.Name, c.err)) //nolint:errorlint // It may be nil.
		}
	}()
	<-started
}

func (p *Process) launch() (*exec.Cmd, error) {
	log, err := os.OpenFile(filepath.Join(p.rig.opts.Dir, p.Name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close() //nolint:errcheck // Only the child writes to it.
	cmd := exec.Command(p.Binary, p.Args...)
	// Nothing is inherited, since every flag of muster can come from the environment.
	cmd.Env = append([]string{}, p.Env...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, proctest.DiesWithParent()
	return cmd, cmd.Start()
}

func (p *Process) signal(signal syscall.Signal) {
	if process := p.child.process; process != nil {
		_ = process.Signal(signal) // It fails only if the child has ended, which Start reports.
	}
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	if p.child == nil {
		return
	}
	p.child.doomed.Store(true)
	p.signal(syscall.SIGKILL)
	<-p.child.exited
}

// Stop asks the process to end, and waits until it has. An unclean exit fails the rig.
func (p *Process) Stop(ctx context.Context) {
	p.child.doomed.Store(true)
	p.signal(syscall.SIGTERM)
	select {
	case <-p.child.exited:
		if err := p.child.err; err != nil {
			p.rig.fail(fmt.Errorf("%s did not stop cleanly: %w", p.Name, err))
		}
	case <-ctx.Done():
		p.Kill()
	}
}

// Pause freezes the process, with its connections open.
func (p *Process) Pause() { p.signal(sigStop) }

// Resume undoes Pause.
func (p *Process) Resume() { p.signal(sigCont) }

// AwaitReady waits until each process says that it can work.
func AwaitReady(ctx context.Context, processes ...*Process) error {
	for _, p := range processes {
		if err := Retry(ctx, p.ready); err != nil {
			return fmt.Errorf("%s is not ready: %w", p.Name, err)
		}
	}
	return nil
}

func (p *Process) ready(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL()+p.readyPath, nil)
	if err != nil {
		return err
	}
	resp, err := p.rig.HTTP.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s", body)
	}
	return err
}

const (
	retryPause = 50 * time.Millisecond
	tryTimeout = 5 * time.Second
)

// Retry waits for something that another process gives no signal of. When ctx ends it returns the last failure.
func Retry(ctx context.Context, try func(context.Context) error) (last error) {
	for {
		attempt, cancel := context.WithTimeout(ctx, tryTimeout)
		err := try(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return last
		}
	}
}
