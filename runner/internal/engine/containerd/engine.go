//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	tasks "github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/snapshots"
	"github.com/containerd/containerd/v2/defaults"
	"github.com/containerd/containerd/v2/pkg/identifiers"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/log"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/runner/internal/exitcode"
)

const (
	// parallelism bounds the work that one call of each has under way.
	parallelism = 16
	// quick and slow bound the wait for a daemon that has hung.
	quick = 10 * time.Second
	slow  = 2 * time.Minute

	retryPause = 250 * time.Millisecond
)

// handle is a connection to one namespace of a containerd.
type handle struct {
	endpoint Endpoint
	dir      string
	conn     *grpc.ClientConn
	client   *client.Client
	tasks    tasks.TasksClient

	pullSilence time.Duration
	hostsDirs   []string
	images      sync.Map // of *runImage, by imageKey
}

// quiet keeps the client's own logging off the user's terminal. What matters comes as errors.
var quiet = sync.OnceFunc(func() { log.L.Logger.SetLevel(log.FatalLevel) })

// Open returns a handle without contacting the daemon. dir is a private scratch
// directory, made on demand; it may be empty if no container will be created.
func Open(endpoint Endpoint, dir string) (engine.Engine, error) {
	if identifiers.Validate(endpoint.Namespace) != nil {
		return nil, exitcode.Errorf(exitcode.BadInput, "--containerd-namespace: %q is not a namespace's name; `ctr namespaces list` shows them", endpoint.Namespace)
	}
	quiet()
	retries := backoff.DefaultConfig
	retries.BaseDelay, retries.MaxDelay = 100*time.Millisecond, time.Second
	// The client's own dialler waits for a missing socket to appear.
	conn, err := grpc.NewClient("passthrough:///containerd",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return endpoint.dial(ctx) }),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retries, MinConnectTimeout: quick}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(defaults.DefaultMaxRecvMsgSize)),
		grpc.WithUnaryInterceptor(withDeadline))
	if err != nil {
		return nil, err
	}
	api, err := client.NewWithConn(conn)
	if err != nil {
		return nil, err
	}
	return &handle{endpoint: endpoint, dir: dir, conn: conn, client: api, tasks: api.TaskService(), pullSilence: slow, hostsDirs: defaultHostsDirs}, nil
}

func (ep Endpoint) dial(ctx context.Context) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", ep.Address)
}

// withDeadline bounds each request but those that last as long as a program or an unpacking does.
func withDeadline(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if strings.HasSuffix(method, "/Wait") || strings.HasSuffix(method, "/Apply") {
		return invoke(ctx, method, request, reply, conn, opts...)
	}
	bounded, cancel := context.WithTimeout(ctx, slow)
	defer cancel()
	err := invoke(bounded, method, request, reply, conn, opts...)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return status.Errorf(codes.Unavailable, "no answer to %s within %s", method, slow)
	}
	return err
}

// Close drops the connection. Containers keep running.
func (h *handle) Close() error { return h.client.Close() }

// enter begins each method: it names the namespace, and leave marks a lost daemon.
func (h *handle) enter(ctx context.Context) (_ context.Context, leave func(*error)) {
	return namespaces.WithNamespace(ctx, h.endpoint.Namespace), func(err *error) {
		if unavailable(*err) && !errors.Is(*err, engine.ErrUnreachable) {
			*err = fmt.Errorf("%w: containerd at %s: %w", engine.ErrUnreachable, h.endpoint.Address, *err)
		}
	}
}

func (h *handle) snapshots() snapshots.Snapshotter {
	return h.client.SnapshotService(defaults.DefaultSnapshotter)
}

// each works on all of the items, a few at a time, and returns the first error.
func each[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
