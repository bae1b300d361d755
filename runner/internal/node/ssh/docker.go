package ssh

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	pingTime = 30 * time.Second
	// diagnosisTime spares a node whose daemon is stopped a login shell for each request.
	diagnosisTime = 3 * time.Second
)

// DialDocker connects to the node's Docker daemon. The connection has CloseWrite.
func (l *Link) DialDocker(ctx context.Context) (net.Conn, error) {
	m, err := l.current(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := bounded(ctx, pingTime)
	defer cancel()
	told := m.journal.expect("")
	conn, err := new(net.Dialer).DialContext(ctx, "unix", m.dockerPath())
	if err == nil {
		if err = ping(ctx, conn); err == nil {
			return conn, nil
		}
		_ = conn.Close()
	}
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, &failure{target: m.target, kind: ErrDown, problem: "Docker gives no answer", fix: "see whether `docker ps` works on the node"}
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case m.ending():
		return nil, m.dropped()
	}
	return nil, m.explainSocket(ctx, told)
}

// ping finds out whether a connection leads anywhere, and leaves it fit for
// further requests. ssh accepts one first, and only then asks the node.
func ping(ctx context.Context, conn net.Conn) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	if _, err := io.WriteString(conn, "GET /_ping HTTP/1.1\r\nHost: docker\r\n\r\n"); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	if err := response.Body.Close(); err != nil { // which reads it to its end
		return err
	}
	if !stop() {
		return ctx.Err()
	}
	return nil
}

// diagnosis is the last answer of explainSocket.
type diagnosis struct {
	mu  sync.Mutex
	at  time.Time
	err error
}

// socketScript prints what stands between a login and the socket $1.
const socketScript = `export LC_ALL=C
case $(ls -Ld -- "$1" 2>&1) in *"Permission denied") echo closed; exit ;; esac
if [ ! -S "$1" ]; then echo absent
elif [ ! -w "$1" ]; then echo closed
elif ! command -v docker >/dev/null; then echo unknown
elif docker -H "unix://$1" version >/dev/null 2>&1; then echo works
else echo stopped
fi`

// explainSocket looks at the socket from the node, since sshd gives one answer for all causes.
func (m *master) explainSocket(ctx context.Context, told func() string) error {
	d := &m.diagnosis
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil && time.Since(d.at) < diagnosisTime {
		return d.err
	}
	const (
		start = "start Docker there (`sudo systemctl start docker`)"
		allow = "set `AllowTcpForwarding yes`, `AllowStreamLocalForwarding yes` and `DisableForwarding no` in the node's " +
			"sshd_config, and take `restrict` and `no-port-forwarding` off your key"
	)
	socket := m.target.Socket
	f := &failure{target: m.target}
	// A node that runs no commands gives no output, which is the last case.
	output, _ := m.run(ctx, "sh", "-c", socketScript, "sh", socket)
	switch printable(string(output)) {
	case "absent":
		f.problem, f.fix = "there is no Docker socket at "+socket, "install and "+start+", or end the address with the socket's path"
	case "closed":
		f.problem, f.fix = "the user has no access to "+socket, "on the node, run `sudo usermod -aG docker $USER`"
	case "stopped":
		f.kind, f.problem, f.fix = ErrDown, "Docker has stopped or is restarting", start
	case "works":
		f.kind, f.problem, f.fix = ErrForbidden, "forwarding is disabled", allow
	default:
		if m.ending() {
			return m.dropped()
		}
		f.problem, f.fix = "can't reach "+socket, start+"; if it runs, "+allow
	}
	if reason := told(); reason != "" {
		f.words = []string{reason}
	}
	d.at, d.err = time.Now(), f
	return f
}
