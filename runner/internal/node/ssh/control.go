package ssh

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"
)

// The messages of the control socket, from OpenSSH's PROTOCOL.mux. Speaking it
// saves a process for each connection, and `ssh -W` doesn't say when it has connected.
const (
	muxHello         = 0x00000001
	muxOpenForward   = 0x10000006
	muxStdioForward  = 0x10000008
	muxOK            = 0x80000001
	muxSessionOpened = 0x80000006

	muxVersion      = 4
	muxLocalForward = 1
	muxUnixSocket   = 0xfffffffe // in place of a port
)

var errDeclined = errors.New("ssh declined the request")

// message is built field by field.
type message []byte

func (m message) number(n uint32) message { return binary.BigEndian.AppendUint32(m, n) }
func (m message) text(s string) message   { return append(m.number(uint32(len(s))), s...) }

// request starts a message. Its id is 0, as a connection carries only one.
func request(kind uint32) message { return message{}.number(kind).number(0) }

// control is a connection to a master's control socket.
type control struct{ *net.UnixConn }

// dialControl connects and exchanges greetings. The connection's deadline is limit from now.
func (m *master) dialControl(ctx context.Context, limit time.Duration) (control, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", m.controlPath())
	if err != nil {
		return control{}, err
	}
	c := control{conn.(*net.UnixConn)}
	if err = errors.Join(c.SetDeadline(time.Now().Add(limit)), c.send(message{}.number(muxHello).number(muxVersion))); err == nil {
		err = c.await(muxHello)
	}
	if err != nil {
		_ = c.Close()
	}
	return c, err
}

func (c control) send(m message, files ...int) error {
	_, err := c.Write(message{}.text(string(m)))
	for _, fd := range files {
		if err == nil {
			_, _, err = c.WriteMsgUnix([]byte{0}, syscall.UnixRights(fd), nil)
		}
	}
	return err
}

// await reads one message, which is errDeclined unless it is of that kind.
func (c control) await(kind uint32) error {
	var header struct{ Length, Kind uint32 }
	if err := binary.Read(c, binary.BigEndian, &header); err != nil {
		return err
	}
	if _, err := io.CopyN(io.Discard, c, int64(header.Length)-4); err != nil {
		return err
	}
	if header.Kind != kind {
		return fmt.Errorf("%w (%#x)", errDeclined, header.Kind)
	}
	return nil
}

// forwardSocket has the master listen at dockerPath.
func (m *master) forwardSocket(ctx context.Context) error {
	c, err := m.dialControl(ctx, loginTime)
	if err != nil {
		return err
	}
	defer c.Close()
	forward := request(muxOpenForward).number(muxLocalForward).
		text(m.dockerPath()).number(muxUnixSocket).text(m.target.Socket).number(muxUnixSocket)
	if err := c.send(forward); err != nil {
		return err
	}
	return c.await(muxOK)
}
