package testhost

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Busybox is an image that every host has. Its command is sh.
const Busybox = "busybox:1.35"

// Import makes an image from a tar of a root file system. Each change is a
// Dockerfile instruction, such as `ENV A=1`.
func (h *Host) Import(t testing.TB, tag string, rootfs io.Reader, changes ...string) {
	t.Helper()
	must(t, h.importImage(tag, rootfs, changes...))
}

func (h *Host) importImage(tag string, rootfs io.Reader, changes ...string) error {
	args := []string{"import"}
	for _, change := range changes {
		args = append(args, "--change", change)
	}
	_, err := h.docker(rootfs, append(args, "-", tag)...)
	return err
}

func (h *Host) importBusybox() error {
	rootfs, err := busyboxRootFS()
	if err != nil {
		return err
	}
	return h.importImage(Busybox, rootfs, `CMD ["sh"]`)
}

func busyboxRootFS() (io.Reader, error) {
	binary, applets, err := staticBusybox()
	if err != nil {
		return nil, err
	}
	var rootfs bytes.Buffer
	w := tar.NewWriter(&rootfs)
	add := func(header tar.Header, data string) {
		header.Size = int64(len(data))
		headerErr := w.WriteHeader(&header)
		_, dataErr := io.WriteString(w, data)
		err = errors.Join(err, headerErr, dataErr)
	}
	for _, dir := range []string{"bin/", "etc/", "home/", "root/", "usr/", "usr/bin/", "var/"} {
		add(tar.Header{Name: dir, Mode: 0o755}, "")
	}
	add(tar.Header{Name: "tmp/", Mode: 0o1777}, "")
	add(tar.Header{Name: "etc/passwd", Mode: 0o644}, "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/home:/bin/false\n")
	add(tar.Header{Name: "etc/group", Mode: 0o644}, "root:x:0:\nnogroup:x:65534:\n")
	add(tar.Header{Name: "bin/busybox", Mode: 0o755}, string(binary))
	add(tar.Header{Name: "usr/bin/env", Typeflag: tar.TypeSymlink, Linkname: "/bin/busybox"}, "")
	for _, applet := range applets {
		if applet != "busybox" {
			add(tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}, "")
		}
	}
	return &rootfs, errors.Join(err, w.Close())
}

func staticBusybox() (binary []byte, applets []string, err error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, nil, err
	}
	if binary, err = os.ReadFile(path); err != nil {
		return nil, nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil || slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return nil, nil, fmt.Errorf("%s is not a static program: install busybox-static", path)
	}
	list, err := exec.Command(path, "--list").Output()
	return binary, strings.Fields(string(list)), err
}
