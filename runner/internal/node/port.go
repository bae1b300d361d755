package node

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// The range lies below the kernel's own, so no outgoing connection takes a
// port between its choice and its use.
const (
	FirstPort = 20000
	portCount = 12000
)

// FreePorts picks ports that are neither taken nor in use on this machine. It
// starts at random, so that two stores seldom pick the same.
func (c *Conn) FreePorts(_ context.Context, count int, taken map[int]bool) ([]int, error) {
	var ports []int
	start := rand.IntN(portCount)
	for i := 0; i < portCount && len(ports) < count; i++ {
		if port := FirstPort + (start+i)%portCount; !taken[port] && !PortInUse(port) {
			ports = append(ports, port)
		}
	}
	if len(ports) < count {
		return nil, errors.New("too few ports are free for the job's replicas; end other jobs that use the host's network")
	}
	return ports, nil
}

// PortInUse reports whether some program has the port now.
func PortInUse(port int) bool {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err == nil {
		_ = listener.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}
