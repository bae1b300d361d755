package supervisor

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/tfrun/tfrun/runner/internal/pod"
	"github.com/tfrun/tfrun/store"
)

// forwardPorts does for the host's network what an engine does for a private
// one: it makes each published port answer on the loopback while its replica runs.
func (s *supervisor) forwardPorts(ctx context.Context) {
	if !s.setup.HostNetwork {
		return
	}
	for id, a := range s.attempts {
		replica := fmt.Sprintf("%s-%d", id.Role, id.Index)
		for _, p := range s.setup.Local.Publish {
			if p.Replica != replica || id.Container != s.setup.Job.MainContainer() {
				continue
			}
			s.keepRunning(ctx, fmt.Sprint("port ", p.Local, " of ", id.Name()), a.State == store.AttemptRunning, func(ctx context.Context) {
				s.forward(ctx, s.machineOf(id), id.Name(), s.realPort(id.Role, p), p.Local)
			})
		}
	}
}

// realPort is the reserved port that stands in for a role's training port, or any other port as it is.
func (s *supervisor) realPort(role string, p pod.PublishedPort) int {
	for _, r := range s.record.Replicas {
		if r.Name() == p.Replica && p.Port == s.setup.Job.Port(role) {
			return r.Port
		}
	}
	return p.Port
}

// forward listens until ctx ends.
func (s *supervisor) forward(ctx context.Context, m *machine, container string, port, local int) {
	if port == local && m.ID == "" {
		return // the program itself listens there
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(local)))
	if err != nil {
		s.inbox.addEvent(store.Event{Reason: "PublishFailed", Message: "-p: " + err.Error(), Warning: true})
		return
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if server, err := m.Engine.Dial(ctx, container, port); err == nil {
					defer server.Close()
					go relay(server, client)
					relay(client, server)
				}
			}()
		}
	}()
}

// relay copies one direction, and passes its end on.
func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from) // either side may hang up at any time
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}
