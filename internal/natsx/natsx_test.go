package natsx_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/mustermm/muster/internal/natsx"
	"github.com/mustermm/muster/internal/natsx/natstest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func embed(t *testing.T, opts natsx.EmbedOptions) *natsx.Server {
	t.Helper()
	s := must(natsx.Embed(opts))
	t.Cleanup(s.Close)
	return s
}

func TestDataFolderHasOneUserAtATime(t *testing.T) {
	opts := natsx.EmbedOptions{Dir: t.TempDir()}
	first := embed(t, opts)
	if _, err := natsx.Embed(opts); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Fatalf("second server: %v", err)
	}
	first.Close()
	embed(t, opts)
}

func TestTakenPortIsAListenError(t *testing.T) {
	first := embed(t, natsx.EmbedOptions{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	_, err := natsx.Embed(natsx.EmbedOptions{Dir: t.TempDir(), Listen: strings.TrimPrefix(first.URL(), "nats://")})
	if !errors.Is(err, natsx.ErrListen) {
		t.Fatalf("got %v", err)
	}
}

func TestListenerOffLoopbackNeedsAToken(t *testing.T) {
	for address, open := range map[string]bool{
		":0": true, "0.0.0.0:0": true, "[::]:0": true, "127.0.0.1:0": false, "[::1]:0": false, "localhost:0": false,
	} {
		if _, err := natsx.ResolveListener(address, ""); (err != nil) != open {
			t.Errorf("%s without a token: %v", address, err)
		}
		if _, err := natsx.ResolveListener(address, "secret"); err != nil {
			t.Errorf("%s with a token: %v", address, err)
		}
	}
}

func TestClusterHoldsAStreamOnEveryServer(t *testing.T) {
	for _, servers := range []*natstest.NATS{natstest.Server(t), natstest.Cluster(t)} {
		js := must(jetstream.New(servers.Connect(t)))
		must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", Replicas: servers.Replicas(), MaxBytes: 100 << 30}))
		must(js.Publish(t.Context(), "S", nil))
	}
}

// lines is a log that a test can wait on.
type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestConnectionWaitsForItsServerAndBuffersNothing(t *testing.T) {
	opts := natsx.EmbedOptions{Dir: t.TempDir(), Listen: "127.0.0.1:0"}
	s := embed(t, opts)
	url := s.URL()
	s.Close()

	nc := must(natsx.Connect(url, natsx.ConnectOptions{}))
	defer nc.Close()
	if err := nc.Publish("early", nil); err == nil {
		t.Error("a publish with no server was taken")
	}
	opts.Listen = strings.TrimPrefix(url, "nats://")
	embed(t, opts)
	if err := natsx.AwaitConnection(t.Context(), nc); err != nil {
		t.Fatal(err)
	}
}

func TestWrongTokenIsLoggedWithoutTheToken(t *testing.T) {
	s := embed(t, natsx.EmbedOptions{Dir: t.TempDir(), Listen: "127.0.0.1:0", Token: "right"})
	log := make(lines, 100)
	nc := must(natsx.Connect(strings.Replace(s.URL(), "//", "//hunter2@", 1),
		natsx.ConnectOptions{Logger: slog.New(slog.NewTextHandler(log, nil))}))
	defer nc.Close()
	if line := <-log; !strings.Contains(strings.ToLower(line), "authorization") || strings.Contains(line, "hunter2") {
		t.Errorf("logged %s", line)
	}
	if _, err := natsx.Connect("nats://hunter2@127.0.0.1:port", natsx.ConnectOptions{}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("malformed URL: %v", err)
	}
}

func TestDivertedMessagesMissTheirSubscribers(t *testing.T) {
	servers := natstest.Server(t)
	if err := servers.Divert("a.>", "lost.>"); err != nil {
		t.Fatal(err)
	}
	nc := servers.Connect(t)
	sub := must(nc.SubscribeSync("*.b"))
	if err := nc.PublishMsg(nats.NewMsg("a.b")); err != nil {
		t.Fatal(err)
	}
	if got := must(sub.NextMsg(time.Minute)).Subject; got != "lost.b" {
		t.Errorf("delivered on %s", got)
	}
}
