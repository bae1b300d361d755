package node

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
	"syscall"
)

// The ports that replicas get on the host's network. They lie below the kernel's
// own range, so no outgoing connection takes one between its choice and its use.
const (
	FirstPort = 20000
	LastPort  = 31999
)

// FreePorts picks ports that are neither taken nor in use on the machine. It
// starts at random, so that two stores seldom pick the same.
func (c *Conn) FreePorts(ctx context.Context, count int, taken map[int]bool) ([]int, error) {
	inUse := PortInUse
	if c.Remote() {
		table, err := c.Shell(ctx, SocketTable...)
		if err != nil {
			return nil, err
		}
		used, _ := ParseSockets(table)
		inUse = func(port int) bool { return used[port] }
	}

	const span = LastPort - FirstPort + 1
	var ports []int
	start := rand.IntN(span)
	for i := 0; i < span && len(ports) < count; i++ {
		if port := FirstPort + (start+i)%span; !taken[port] && !inUse(port) {
			ports = append(ports, port)
		}
	}
	if len(ports) < count {
		return nil, errors.New("too few ports are free for the job's replicas; end other jobs that use the host's network")
	}
	return ports, nil
}

// PortInUse reports whether some program of this machine has the port now.
func PortInUse(port int) bool {
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(port))
	if err == nil {
		_ = listener.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}

// SocketTable is a command that prints Linux's TCP sockets. It needs no connection
// to a port, which a program might take for a peer's.
var SocketTable = []string{"sh", "-c", "cat /proc/net/tcp && { cat /proc/net/tcp6 2>/dev/null || true; }"}

// ParseSockets gives the local ports of a SocketTable, and those of them that listen.
func ParseSockets(table []byte) (used, listening map[int]bool) {
	const listenState = "0A"
	used, listening = map[int]bool{}, map[int]bool{}
	for line := range strings.Lines(string(table)) {
		fields := strings.Fields(line)
		if len(fields) < 4 {
			continue
		}
		_, hex, _ := strings.Cut(fields[1], ":")
		if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
			used[int(port)] = true
			listening[int(port)] = listening[int(port)] || fields[3] == listenState
		}
	}
	return used, listening
}
