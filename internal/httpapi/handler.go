package httpapi

import (
	"fmt"
	"math"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/protobuf/encoding/protojson"
)

// MaxBodyBytes bounds a request, before and after any decompression.
const MaxBodyBytes = 4 << 20

// WithEmptyFields makes JSON replies hold the fields that are empty, zero or false. In a game's scripting language,
// reading a key that is absent is an error.
func WithEmptyFields() connect.HandlerOption {
	return withJSON(protojson.MarshalOptions{EmitDefaultValues: true})
}

func withJSON(replies protojson.MarshalOptions) connect.HandlerOption {
	return connect.WithHandlerOptions(
		connect.WithCodec(strictJSON{"json", replies}),
		connect.WithCodec(strictJSON{"json; charset=utf-8", replies}),
	)
}

// Handler serves a service over Connect, gRPC and JSON. Pass the service's generated constructor and its
// implementation. It returns the path to mount the handler on.
func Handler[S any](
	construct func(S, ...connect.HandlerOption) (string, http.Handler), service S, options ...connect.HandlerOption,
) (string, http.Handler) {
	path, next := construct(service,
		connect.WithCodec(BinaryCodec{}),
		withJSON(protojson.MarshalOptions{}),
		connect.WithReadMaxBytes(MaxBodyBytes),
		connect.WithCompressMinBytes(math.MaxInt), // Many clients ask for gzip unbidden, and on loopback it only costs.
		connect.WithHandlerOptions(options...),
	)
	next = http.MaxBytesHandler(next, MaxBodyBytes)
	origins := http.NewCrossOriginProtection()
	return path, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any web page may post a form to localhost, and below a form counts as JSON.
		if err := origins.Check(r); err != nil {
			refuse(w, r, connect.CodePermissionDenied, err)
			return
		}
		if r.ContentLength > MaxBodyBytes {
			refuse(w, r, connect.CodeInvalidArgument,
				fmt.Errorf("body: is %d bytes long; the limit is %d", r.ContentLength, MaxBodyBytes))
			return
		}
		if kind := r.Header.Get("Content-Type"); kind == "" || strings.HasPrefix(kind, curlDefaultType) {
			r.Header.Set("Content-Type", "application/json")
		}
		if r.Header["Traceparent"] != nil {
			r = r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)))
		}
		next.ServeHTTP(w, r)
	})
}

// curlDefaultType is what `curl -d` claims to send.
const curlDefaultType = "application/x-www-form-urlencoded"
