package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/mustermm/muster/internal/wire"
	musterv1 "github.com/mustermm/muster/proto/muster/v1"
)

func TestGuardWantsTheTokenOrElseALoopbackHost(t *testing.T) {
	for _, test := range []struct {
		token, host, authorization string
		status                     int
	}{
		{"", "127.0.0.1:7451", "", 200},
		{"", "[::1]:7451", "", 200},
		{"", "LocalHost", "", 200},
		{"", "rebound.example:7451", "", 403},
		{"", "localhost.example", "", 403},
		{"", "192.0.2.1:7451", "", 403},
		{"secret", "lobby.example", "Bearer secret", 200},
		{"secret", "localhost", "", 401},
		{"secret", "localhost", "Bearer secret2", 401},
		{"secret", "localhost", "Basic secret", 401},
	} {
		req := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
		req.Host = test.host
		req.Header.Set("Authorization", test.authorization)
		reply := httptest.NewRecorder()
		Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), test.token).ServeHTTP(reply, req)
		if reply.Code != test.status {
			t.Errorf("%+v: got %d", test, reply.Code)
		}
	}
}

func TestBusySaysWhenToRetryAndAnythingUnknownIsUnavailable(t *testing.T) {
	busy := wire.Busy(1500*time.Millisecond, "full")
	converted, _ := errors.AsType[*connect.Error](Error(busy))
	if converted.Code() != connect.CodeResourceExhausted || converted.Meta().Get("Retry-After") != "2" {
		t.Errorf("%v with %v", converted, converted.Meta())
	}
	if item := ItemError(busy); item.Code != "resource_exhausted" || item.RetryAfterSeconds != 1.5 {
		t.Error(item)
	}
	if err := Error(context.DeadlineExceeded); connect.CodeOf(err) != connect.CodeUnavailable {
		t.Error(err)
	}
}

func TestADeeplyNestedBodyIsRefused(t *testing.T) {
	// Inside out: a Value's list (6) holds Values (1), and a Player's attributes (3) hold a Value (2).
	fields := []protowire.Number{}
	for range 50_000 {
		fields = append(fields, 1, 6)
	}
	fields = append(fields, 2, 3)
	headers := make([][]byte, len(fields))
	size := 0
	for i, field := range fields {
		headers[i] = protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(size))
		size += len(headers[i])
	}
	var body []byte
	for i := range headers {
		body = append(body, headers[len(headers)-1-i]...)
	}
	if err := (BinaryCodec{}).Unmarshal(body, &musterv1.Player{}); err == nil {
		t.Fatal("it was decoded")
	}
}
