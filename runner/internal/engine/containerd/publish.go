//go:build linux

package containerd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// dismissFile is a FIFO. A byte in it ends the pod's publisher.
const dismissFile = "dismiss"

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// publish has a helper relay the pod's published ports. CNI's portmap would let
// the pod reach this machine's loopback, and hide a program that has the port.
func publish(s slot, pod engine.Pod) error {
	if len(pod.Publish) == 0 {
		return nil
	}
	if err := makeFIFO(s.path(dismissFile)); err != nil {
		return err
	}
	dismissal, err := os.OpenFile(s.path(dismissFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	files, targets := []*os.File{dismissal}, []string{dismissFile}
	defer func() { closeAll(files) }()
	for _, port := range pod.Publish {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback.AsSlice(), Port: port.Local})
		if err != nil {
			return fmt.Errorf("publishing port %d: %w; give -p another local port", port.Port, err)
		}
		file, err := listener.File()
		_ = listener.Close()
		if err != nil {
			return err
		}
		files, targets = append(files, file), append(targets, netip.AddrPortFrom(pod.Address, uint16(port.Port)).String())
	}
	return s.startHelper(publisherHelper, files, targets)
}

func unpublish(ctx context.Context, s slot) error {
	dismissal, err := os.OpenFile(s.path(dismissFile), os.O_RDWR, 0)
	if err != nil {
		return ignoreAbsent(err)
	}
	_, err = dismissal.Write([]byte{0})
	return errors.Join(err, dismissal.Close(), s.awaitHelper(ctx))
}

func runPublisher(_ slot, files []*os.File, targets []string) error {
	defer closeAll(files)
	for i := 1; i < len(files); i++ {
		listener, err := net.FileListener(files[i])
		if err != nil {
			return err
		}
		// The port must be free before the lock is.
		defer listener.Close()
		go serve(listener, targets[i])
	}
	_, err := files[0].Read(make([]byte, 1))
	return err
}

func serve(listener net.Listener, target string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			time.Sleep(retryPause) // out of descriptors, for now
			continue
		}
		go func() {
			defer client.Close()
			server, err := net.DialTimeout("tcp", target, quick)
			if err != nil {
				return
			}
			defer server.Close()
			_ = each([][2]net.Conn{{client, server}, {server, client}}, func(ends [2]net.Conn) error {
				_, err := io.Copy(ends[0], ends[1])
				return errors.Join(err, ends[0].(*net.TCPConn).CloseWrite())
			})
		}()
	}
}
