package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"

	"github.com/tfrun/tfrun/runner/internal/engine"
	"github.com/tfrun/tfrun/store"
)

// forwardPorts makes each published port answer on the loopback while its
// replica runs. On this machine's private networks, the engine does that itself.
func (s *supervisor) forwardPorts(ctx context.Context) {
	for id, a := range s.attempts {
		replica := fmt.Sprintf("%s-%d", id.Role, id.Index)
		for _, p := range s.setup.Local.Publish {
			if p.Replica != replica || id.Container != s.setup.Job.MainContainer() {
				continue
			}
			wanted := a.State == store.AttemptRunning && (s.onHostNetwork() || s.machineOf(id).Remote())
			s.keepRunning(ctx, fmt.Sprint("port ", p.Local, " of ", id.Name()), wanted, func(ctx context.Context) {
				s.forward(ctx, s.machineOf(id), id.Name(), cmp.Or(s.reservedPorts(id)[p.Port], p.Port), p.Local)
			})
		}
	}
}

// reservedPorts maps a replica's training port to the one that stands in for it on the host's network.
func (s *supervisor) reservedPorts(id engine.ID) map[int]int {
	return map[int]int{s.setup.Job.Port(id.Role): s.replicaOf(id).Port}
}

// forward listens until ctx ends.
func (s *supervisor) forward(ctx context.Context, m *machine, container string, port, local int) {
	if port == local && !m.Remote() {
		return // the program itself listens there
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(local)))
	if err != nil {
		s.publishFailed(err)
		return
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var warning sync.Once
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				// Any other failure may only mean that the program doesn't listen yet.
				if server, err := m.Engine.Dial(ctx, container, port); errors.Is(err, engine.ErrNoRoute) {
					warning.Do(func() { s.publishFailed(err) })
				} else if err == nil {
					defer server.Close()
					go relay(server, client)
					relay(client, server)
				}
			}()
		}
	}()
}

func (s *supervisor) publishFailed(err error) {
	s.inbox.addEvent(store.Event{Reason: "PublishFailed", Message: "-p: " + err.Error(), Warning: true})
}

// relay copies one direction, and passes its end on.
func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from) // either side may hang up at any time
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}
