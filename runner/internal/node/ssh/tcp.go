package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	dialTime = 10 * time.Second
	// answerTime outlasts the node's own patience with a port that drops packets.
	answerTime = 5 * time.Minute
	// lingerTime is how long a closed connection has to send what is left.
	lingerTime = 10 * time.Second
)

// DialTCP connects from the node to HOST:PORT, within ctx's deadline or else 10 s.
//
// If the link is up, a failure is no engine.ErrUnreachable. It wraps
// syscall.ECONNREFUSED, syscall.ETIMEDOUT, syscall.EHOSTUNREACH or ErrForbidden.
func (l *Link) DialTCP(ctx context.Context, address string) (net.Conn, error) {
	host, portText, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 || !plainHost.MatchString(host) {
		return nil, fmt.Errorf("%q is not HOST:PORT", address)
	}
	m, err := l.current(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := bounded(ctx, dialTime)
	defer cancel()
	told := m.journal.expect(fmt.Sprintf("%s:%d", host, port))
	conn, err := m.dialTCP(ctx, host, uint32(port))
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, context.DeadlineExceeded):
		err = syscall.ETIMEDOUT
	case errors.Is(err, errDeclined):
		err = explainDial(awaitReason(told))
	case ctx.Err() == nil && m.ending():
		return nil, m.dropped()
	}
	return nil, fmt.Errorf("connecting from %s to %s: %w", m.target.Host, address, err)
}

func awaitReason(told func() string) string {
	for giveUp := time.Now().Add(4 * newsTime); told() == "" && time.Now().Before(giveUp); {
		time.Sleep(time.Millisecond)
	}
	return told()
}

func explainDial(reason string) error {
	switch lower := []string{strings.ToLower(reason)}; {
	case mentions(lower, "prohibited"):
		return fmt.Errorf("%w (%s); set `AllowTcpForwarding yes` in the node's sshd_config, with no PermitOpen", ErrForbidden, reason)
	case mentions(lower, "refused"):
		return syscall.ECONNREFUSED
	case mentions(lower, "timed out"):
		return syscall.ETIMEDOUT
	// sshd gives no reason when connect fails at once, as it does with no route to the network.
	case mentions(lower, "no route", "unreachable", "connect failed: open failed"):
		return syscall.EHOSTUNREACH
	}
	return fmt.Errorf("ssh could not open the connection (%s)", reason)
}

// dialTCP hands the master one end of a socket pair, and returns the other.
func (m *master) dialTCP(ctx context.Context, host string, port uint32) (net.Conn, error) {
	c, err := m.dialControl(ctx, answerTime)
	if err != nil {
		return nil, err
	}
	near, far, err := socketPair()
	if err != nil {
		_ = c.Close()
		return nil, err
	}
	conn := tunnel{near, c}
	answer := make(chan error, 1)
	go func() {
		defer far.Close()
		err := c.send(request(muxStdioForward).text("").text(host).number(port), int(far.Fd()), int(far.Fd()))
		if err == nil {
			err = c.await(muxSessionOpened)
		}
		answer <- err
	}()
	select {
	case err := <-answer:
		if err != nil {
			_, _ = near.Close(), c.Close()
			return nil, err
		}
		return conn, nil
	case <-ctx.Done():
		// The request can't be withdrawn, and the master expects someone to answer to.
		go func() {
			<-answer
			_, _ = near.Close(), c.Close()
		}()
		return nil, ctx.Err()
	}
}

func socketPair() (near *net.UnixConn, far *os.File, err error) {
	// macOS has no SOCK_CLOEXEC.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, far := os.NewFile(uintptr(fds[0]), "tunnel"), os.NewFile(uintptr(fds[1]), "tunnel")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		_ = far.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), far, nil
}

// tunnel is a forwarded connection, which lasts as long as its control connection.
type tunnel struct {
	*net.UnixConn
	control control
}

func (t tunnel) Close() error {
	go func() {
		_ = t.control.SetDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, t.control.UnixConn) // until the master hangs up
		_ = t.control.Close()
	}()
	return t.UnixConn.Close()
}
