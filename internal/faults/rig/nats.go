package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	nodes        = 3
	recordStream = "KV_muster"
	// limitStream's own limit is the one that coordinators keep the records under.
	limitStream = "KV_muster_config"

	// Ballast lies among the records, under a key that no coordinator reads.
	ballastPrefix = "$KV.muster.ballast."
	largeBallast  = 256 << 10
	smallBallast  = 64
	// leeway is far more than the stream can grow between a look at its size and a change of its limit.
	// A limit below its size would evict records.
	leeway = 16 << 20
)

// nodeConfig keeps all traffic on the proxies: a node advertises no client address, and a route address
// where nothing listens.
const nodeConfig = `server_name: %q
listen: %q
http: %q
jetstream { store_dir: %q, max_file_store: 32GB }
cluster { name: faults, listen: %q, advertise: %q, no_advertise: true, routes: [%q, %q] }
`

// addNodes gives each node a link to each other one. A node's Links are those in either direction.
func (r *Rig) addNodes() {
	var routes []string
	for i := range nodes {
		r.NATS = append(r.NATS, r.process("nats-"+strconv.Itoa(i+1), r.opts.NATS, "/healthz"))
		r.clientPorts, routes = append(r.clientPorts, r.address()), append(routes, r.address())
	}
	nowhere := r.address()
	for i, node := range r.NATS {
		var peers []string
		for j, peer := range r.NATS {
			if i != j {
				link := r.link(routes[j])
				node.Links, peer.Links = append(node.Links, link), append(peer.Links, link)
				peers = append(peers, "nats://"+link.Listen)
			}
		}
		data := filepath.Join(r.opts.Dir, node.Name)
		config := fmt.Sprintf(nodeConfig, node.Name, r.clientPorts[i], node.address, data, routes[i], nowhere, peers[0], peers[1])
		r.check(os.WriteFile(data+".conf", []byte(config), 0o600))
		node.Args = []string{"--config", data + ".conf"}
	}
}

func (r *Rig) records(ctx context.Context) (stream jetstream.Stream, err error) {
	err = Retry(ctx, func(ctx context.Context) (err error) {
		if stream, err = r.js.Stream(ctx, recordStream); err == nil && stream.CachedInfo().Cluster.Leader == "" {
			return errors.New("it has no leader")
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", recordStream, err)
	}
	return stream, nil
}

// ByRank lists the nodes, with the leader of the records' stream first.
func (r *Rig) ByRank(ctx context.Context) ([]*Process, error) {
	stream, err := r.records(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(r.NATS, func(node *Process) bool { return node.Name == stream.CachedInfo().Cluster.Leader })
	return slices.Concat(r.NATS[i:], r.NATS[:i]), nil
}

// CrowdStore lowers the store's limit to what the records take now, so that coordinators refuse new tickets.
func (r *Rig) CrowdStore(ctx context.Context) (restore func(context.Context) error, err error) {
	stream, err := r.records(ctx)
	if err != nil {
		return nil, err
	}
	return r.limit(ctx, limitStream, stream.CachedInfo().State.Bytes)
}

// FillStore has the records' stream refuse writes, as a full disk would. It gives the stream a limit, and adds
// ballast until the smallest record no longer fits.
func (r *Rig) FillStore(ctx context.Context) (restore func(context.Context) error, err error) {
	stream, err := r.records(ctx)
	if err != nil {
		return nil, err
	}
	lift, err := r.limit(ctx, recordStream, stream.CachedInfo().State.Bytes+leeway)
	for n, size := 0, largeBallast; size >= smallBallast && err == nil; n++ {
		err = Retry(ctx, func(ctx context.Context) error {
			_, err := r.js.Publish(ctx, ballastPrefix+strconv.Itoa(n), make([]byte, size))
			if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == errStoreFailed {
				size /= 4
				return nil
			}
			return err
		})
	}
	return func(ctx context.Context) error {
		return errors.Join(lift(ctx), Retry(ctx, func(ctx context.Context) error {
			return stream.Purge(ctx, jetstream.WithPurgeSubject(ballastPrefix+">"))
		}))
	}, err
}

func (r *Rig) limit(ctx context.Context, name string, bytes uint64) (restore func(context.Context) error, err error) {
	var original jetstream.StreamConfig
	set := func(ctx context.Context, bytes int64) error {
		return Retry(ctx, func(ctx context.Context) error {
			stream, err := r.js.Stream(ctx, name)
			if err != nil {
				return err
			}
			changed := stream.CachedInfo().Config
			if original.Name == "" {
				original = changed
			}
			changed.MaxBytes = bytes
			_, err = r.js.UpdateStream(ctx, changed)
			return err
		})
	}
	return func(ctx context.Context) error { return set(ctx, original.MaxBytes) }, set(ctx, int64(bytes))
}

// errStoreFailed is how a stream refuses a message that would pass its limit.
const errStoreFailed jetstream.ErrorCode = 10077
