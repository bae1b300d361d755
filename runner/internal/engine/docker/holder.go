package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"fmt"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/image"
)

const (
	// holderImage has one file, holderProgram. Raise the tag when that changes.
	holderImage   = "tfrun-holder:1"
	holderProgram = "/pause"
)

// becomeHolder makes the container sleep, with no rights at all. Its root stays
// writable, because Docker otherwise refuses to set up its volumes' directories.
func (r *request) becomeHolder() {
	r.Image, r.Entrypoint, r.Cmd, r.WorkingDir = holderImage, []string{holderProgram}, nil, ""
	r.User = "65534:65534"
	r.StopSignal = "SIGKILL" // as PID 1 with no handlers, it notices no other
	r.host.CapDrop = []string{"ALL"}
	r.host.SecurityOpt = []string{"no-new-privileges"}
}

// importHolder builds the holder's image for the daemon's architecture.
func (e *Engine) importHolder(ctx context.Context) error {
	defer e.lock(holderImage)()
	if _, err := e.api.ImageInspect(ctx, holderImage); !cerrdefs.IsNotFound(err) {
		return err
	}
	info, err := e.knownInfo(ctx)
	if err != nil {
		return err
	}
	program, err := sleeper(info.Architecture)
	if err != nil {
		return err
	}
	rootfs, err := archive([]entry{{tar.Header{Name: holderProgram[1:], Mode: 0o555}, program}})
	if err != nil {
		return err
	}
	body, err := e.api.ImageImport(ctx, image.ImportSource{Source: rootfs, SourceName: "-"}, holderImage, image.ImportOptions{})
	if err == nil {
		defer func() { _ = body.Close() }()
		err = readMessages(body, func(pullMessage) {})
	}
	return advise("importing "+holderImage, err)
}

// sleeper returns a static Linux program that sleeps for ever. It is made here
// because tfrun's own binary may be for another system, or need libraries.
func sleeper(architecture string) ([]byte, error) {
	switch architecture {
	case "x86_64", "amd64":
		return executable(elf.EM_X86_64, []byte{
			0xb8, 34, 0, 0, 0, // mov eax, 34 (pause)
			0x0f, 0x05, // syscall
			0xeb, 0xf7, // jmp to the start
		})
	case "aarch64", "arm64":
		return executable(elf.EM_AARCH64, []uint32{
			0xd2800000, // mov x0, #0 (no files)
			0xd2800001, // mov x1, #0
			0xd2800002, // mov x2, #0 (no timeout)
			0xd2800003, // mov x3, #0 (no signal mask)
			0xd2800928, // mov x8, #73 (ppoll; there is no pause)
			0xd4000001, // svc #0
			0x17fffffa, // b to the start
		})
	}
	return nil, fmt.Errorf("volumes and pods of several containers need a daemon on amd64 or arm64, and this one is on %s", architecture)
}

// executable wraps machine code in an ELF file that is loaded whole, as one segment.
func executable[Word byte | uint32](machine elf.Machine, code []Word) ([]byte, error) {
	const base = 0x400000
	headerSize, segmentSize := binary.Size(elf.Header64{}), binary.Size(elf.Prog64{})
	codeAt := uint64(headerSize + segmentSize)
	size := codeAt + uint64(binary.Size(code))
	header := elf.Header64{
		Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_EXEC), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Entry: base + codeAt, Phoff: uint64(headerSize),
		Ehsize: uint16(headerSize), Phentsize: uint16(segmentSize), Phnum: 1,
	}
	segment := elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R | elf.PF_X),
		Vaddr: base, Paddr: base, Filesz: size, Memsz: size, Align: 64 << 10,
	}
	var file bytes.Buffer
	for _, part := range []any{header, segment, code} {
		if err := binary.Write(&file, binary.LittleEndian, part); err != nil {
			return nil, err
		}
	}
	return file.Bytes(), nil
}
