package capture

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tfrun/tfrun/runner/internal/engine"
)

// Message reads the termination message that a program left at a path, if any.
func Message(path string) string {
	// The program may have left anything here, such as a FIFO.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	end, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-engine.MaxMessage), engine.MaxMessage))
	return string(end)
}
