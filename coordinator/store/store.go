// Package store keeps the coordinator's state in JetStream: a KV bucket of records, which a Committer
// changes in atomic groups, the work queues, the history, and a bucket for the configuration.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/mod/semver"

	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

const (
	// Format is the version of the records and keys. A store of a newer one is refused.
	Format = 1
	// MinServer is the oldest nats-server with everything that the store relies on.
	MinServer = "2.15.0"
	// DefaultLimit is the size of the record bucket, in bytes. The queues get an eighth of it on top, and the history half.
	DefaultLimit = 8 << 30

	recordBucket = "muster"
	configBucket = "muster_config"
	recordStream = "KV_" + recordBucket
	configStream = "KV_" + configBucket
	queueStream  = "MUSTER_QUEUE"
	recordPrefix = "$KV." + recordBucket + "."
	formatKey    = "muster.format"

	// requestTimeout bounds one exchange with JetStream. After it the outcome is unknown.
	requestTimeout = 2 * time.Second
)

// ErrUnusable marks a store or server that waiting will not fix.
var ErrUnusable = errors.New("cannot use this NATS cluster")

// Options shape a new store. Zero values accept whatever an existing store has.
type Options struct {
	Replicas int
	Limit    int64
	// HistoryAge is how long events are kept. Unlike the others, it changes an existing store.
	HistoryAge time.Duration
}

// Store is an open set of streams.
type Store struct {
	Records *Bucket
	Queue   *Queue
	Config  *ConfigBucket
	History *History
}

// Open makes the streams that are missing and checks those that exist. It is safe
// when several coordinators start together.
func Open(ctx context.Context, nc *nats.Conn, opts Options) (*Store, error) {
	version := nc.ConnectedServerVersion()
	if version == "" {
		return nil, nats.ErrDisconnected
	}
	if err := checkVersion(version); err != nil {
		return nil, err
	}
	js, err := jetstream.New(nc, jetstream.WithDefaultTimeout(5*requestTimeout),
		jetstream.WithPublishAsyncTimeout(requestTimeout), jetstream.WithPublishAsyncMaxPending(maxPosts))
	if err != nil {
		return nil, err
	}

	wanted := opts
	if opts.Replicas == 0 && nc.ConnectedClusterName() != "" {
		wanted.Replicas = 3 // One copy on a cluster would lose every ticket with one disk.
	}
	// The other streams follow the first, so that racing coordinators with different options agree.
	first, err := provision(ctx, js, configSettings(wanted), opts)
	if errors.Is(err, errSingleServer) && opts.Replicas == 0 { // A leaf node has a cluster name too.
		first, err = provision(ctx, js, configSettings(opts), opts)
	}
	if err != nil {
		return nil, err
	}
	made := first.CachedInfo().Config
	follow := Options{Replicas: made.Replicas, Limit: made.MaxBytes}
	records, err := provision(ctx, js, recordSettings(follow), Options{Replicas: opts.Replicas})
	if err != nil {
		return nil, err
	}
	queue, err := provision(ctx, js, queueSettings(follow), Options{Replicas: opts.Replicas})
	if err != nil {
		return nil, err
	}
	config, err := js.KeyValue(ctx, configBucket)
	if err != nil {
		return nil, err
	}
	history, err := openHistory(ctx, js, follow, opts)
	if err != nil {
		return nil, err
	}
	bucket, err := newBucket(ctx, nc, records)
	if err != nil {
		return nil, err
	}
	return &Store{
		Records: bucket, Queue: &Queue{js: js, stream: queue}, Config: &ConfigBucket{config, js, made},
		History: &History{js: js, stream: history, records: records},
	}, nil
}

// Close ends the store's subscriptions.
func (s *Store) Close() {
	s.Records.close()
	s.Queue.js.CleanupPublisher()
}

// Usage is the size of the streams that grow, and the share of its limit that the fuller of the records
// and the queues has used. The history never fills, since it drops its oldest events.
func (s *Store) Usage(ctx context.Context) (streams []*musterv1.StreamStatus, fullness float64, err error) {
	var limit int64
	for _, name := range []string{configStream, recordStream, queueStream, historyStream} {
		// A fresh handle, because a stream's Info is not safe beside its other calls.
		stream, err := s.Queue.js.Stream(ctx, name)
		if err != nil {
			return nil, 0, err
		}
		info := stream.CachedInfo()
		if name == configStream {
			limit = info.Config.MaxBytes
			continue
		}
		status := &musterv1.StreamStatus{
			Name: name, Bytes: float64(info.State.Bytes), LimitBytes: float64(cmp.Or(max(info.Config.MaxBytes, 0), limit)), Messages: float64(info.State.Msgs),
		}
		if streams = append(streams, status); name != historyStream {
			fullness = max(fullness, status.Bytes/status.LimitBytes)
		}
	}
	return streams, fullness, nil
}

func checkVersion(version string) error {
	if semver.Compare("v"+version, "v"+MinServer) < 0 {
		return fmt.Errorf("%w: its server is version %s, and Muster needs %s or later", ErrUnusable, version, MinServer)
	}
	return nil
}

func baseSettings(name, subjects string, opts Options) jetstream.StreamConfig {
	if opts.Limit <= 0 {
		opts.Limit = DefaultLimit
	}
	return jetstream.StreamConfig{
		Name: name, Subjects: []string{subjects}, Storage: jetstream.FileStorage,
		Replicas: max(opts.Replicas, 1), MaxBytes: opts.Limit, MaxMsgsPerSubject: 1,
		Discard:  jetstream.DiscardNew, // a full stream refuses; it never evicts
		Metadata: map[string]string{formatKey: strconv.Itoa(Format)},
	}
}

// recordSettings are made by hand, because the KV API cannot ask for atomic batches.
//
// Coordinators keep the bucket under its limit by refusing new tickets. A limit on the stream would
// also refuse the writes that finish old ones, and makes the server's check of a batch quadratic.
func recordSettings(opts Options) jetstream.StreamConfig {
	settings := baseSettings(recordStream, recordPrefix+">", opts)
	settings.AllowAtomicPublish, settings.AllowDirect, settings.DenyDelete = true, true, true
	settings.MaxBytes = -1
	return settings
}

func queueSettings(opts Options) jetstream.StreamConfig {
	settings := baseSettings(queueStream, queuePrefix+">", opts)
	settings.Retention, settings.DiscardNewPerSubject = jetstream.WorkQueuePolicy, true
	settings.MaxBytes /= 8
	// Longer than any ticket waits. It clears out the queues of modes that were removed.
	settings.MaxAge = 2 * time.Hour
	return settings
}

// configSettings leave direct reads off, so that every read comes from the leader. The bucket is tiny.
// Its size limit is that of the records, and has the server set their space aside.
func configSettings(opts Options) jetstream.StreamConfig {
	settings := baseSettings(configStream, "$KV."+configBucket+".>", opts)
	settings.DenyDelete = true
	return settings
}

// errInsufficientStorage is JetStream's answer when a stream's limit cannot be set aside.
const errInsufficientStorage jetstream.ErrorCode = 10047

func provision(ctx context.Context, js jetstream.JetStream, want jetstream.StreamConfig, asked Options) (jetstream.Stream, error) {
	// A cluster that is still forming can leave a request unanswered. The caller tries again.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if stream, err = js.CreateStream(ctx, want); errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = js.Stream(ctx, want.Name)
		}
	}
	switch code := errorCode(err); {
	case code == errInsufficientStorage:
		return nil, fmt.Errorf("%w: it cannot set aside %d bytes for %s; raise its max_file_store or lower the store limit",
			ErrUnusable, want.MaxBytes, want.Name)
	case code == errReplicasNeedCluster:
		return nil, fmt.Errorf("%w: %d replicas %w", ErrUnusable, want.Replicas, errSingleServer)
	case err != nil:
		return nil, fmt.Errorf("stream %s: %w", want.Name, err)
	}

	have := stream.CachedInfo().Config
	if format, _ := strconv.Atoi(have.Metadata[formatKey]); format > Format {
		return nil, fmt.Errorf("%w: stream %s has store format %d, and this Muster reads format %d; upgrade Muster",
			ErrUnusable, want.Name, format, Format)
	}
	if faults := differences(have, want, asked); faults != nil {
		return nil, fmt.Errorf("%w: stream %s has %s", ErrUnusable, want.Name, strings.Join(faults, "; "))
	}
	return stream, nil
}

const errReplicasNeedCluster jetstream.ErrorCode = 10074

var errSingleServer = errors.New("need a cluster, and this is a single server")

// differences lists the settings that the promises rest on, or that the operator asked for, and that the stream lacks.
func differences(have, want jetstream.StreamConfig, asked Options) (faults []string) {
	check := func(name string, have, want any) {
		if h, w := fmt.Sprint(have), fmt.Sprint(want); h != w {
			faults = append(faults, fmt.Sprintf("%s %q where %q is needed", name, h, w))
		}
	}
	check("metadata "+formatKey, have.Metadata[formatKey], want.Metadata[formatKey])
	check("subjects", have.Subjects, want.Subjects)
	check("storage", have.Storage, want.Storage)
	check("retention", have.Retention, want.Retention)
	check("discard", have.Discard, want.Discard)
	check("discard_new_per_subject", have.DiscardNewPerSubject, want.DiscardNewPerSubject)
	check("max_msgs_per_subject", have.MaxMsgsPerSubject, want.MaxMsgsPerSubject)
	if want.Name != historyStream {
		check("max_age", have.MaxAge, want.MaxAge)
	}
	check("sources", len(have.Sources), len(want.Sources))
	check("allow_atomic", have.AllowAtomicPublish, want.AllowAtomicPublish)
	check("allow_direct", have.AllowDirect, want.AllowDirect)
	if asked.Replicas > 0 {
		check("num_replicas", have.Replicas, asked.Replicas)
	}
	if asked.Limit > 0 {
		check("max_bytes", have.MaxBytes, asked.Limit)
	}
	return faults
}

func errorCode(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}
