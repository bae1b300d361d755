package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"slices"
	"sync"
)

// shardOf is the part of the parameters that one PS of several holds.
func shardOf(params []float64, index, servers int) []float64 {
	return params[len(params)*index/servers : len(params)*(index+1)/servers]
}

// Server holds one shard of the parameters. Workers call its methods.
type Server struct {
	mu       sync.Mutex
	params   []float64
	training sync.WaitGroup // the workers that have not finished
}

// Update adds a change, which may be empty, and replies with the current values.
func (s *Server) Update(change []float64, params *[]float64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(change) > len(s.params) {
		return fmt.Errorf("got a change to %d parameters, and hold %d", len(change), len(s.params))
	}
	for i, delta := range change {
		s.params[i] += delta
	}
	*params = slices.Clone(s.params)
	return nil
}

// Finish notes that a worker is done. For worker 0, it returns once all are.
func (s *Server) Finish(worker int, _ *bool) error {
	s.training.Done()
	if worker == 0 {
		s.training.Wait()
	}
	return nil
}

func serve(ctx context.Context, servers []string, index, workers int, out io.Writer) error {
	server := &Server{params: shardOf(initialParams(), index, len(servers))}
	server.training.Add(workers)
	calls := rpc.NewServer()
	if err := calls.Register(server); err != nil {
		return err
	}
	listener, err := listen(servers[index])
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	fmt.Fprintf(out, "serving %d of %d parameters at %s\n", len(server.params), paramCount, servers[index])
	for {
		conn, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		go calls.ServeConn(conn)
	}
}

// listen opens an address's port on every interface, unless the job is on the loopback.
func listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
		host = ""
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}
