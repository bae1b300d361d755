package ssh

import (
	"context"
	"fmt"
	"time"
)

const (
	aliveInterval = 2 * time.Second
	// usualSilence is how long a node may say nothing before ssh gives it up.
	usualSilence = 3 * aliveInterval
)

// masterOptions outrank the user's configuration. None changes keys or routes, or trusts more.
var masterOptions = []string{
	"BatchMode=yes", "ConnectTimeout=10", "ConnectionAttempts=1",
	"ControlMaster=yes", "ControlPersist=no",
	// This would clear a -L too, so the socket is forwarded once the master is up.
	"ClearAllForwardings=yes", "StreamLocalBindUnlink=yes", "StreamLocalBindMask=0177",
	// Under StrictHostKeyChecking=no, ssh meets a changed or revoked key by turning off
	// passwords and forwardings, and ours would get around that. With these two it
	// exits instead. BatchMode still keeps it from trying a password.
	"PasswordAuthentication=yes", "ExitOnForwardFailure=yes",
	"RequestTTY=no", "PermitLocalCommand=no", "VisualHostKey=no",
	"LogLevel=DEBUG1", // see journal
}

// newerOptions are refused by an ssh from before them, and IgnoreUnknown would displace the user's own.
var newerOptions = []string{
	"ForkAfterAuthentication=no",
	"LogVerbose=none",     // any other value changes the form of each line of the journal
	"ChannelTimeout=none", // a quiet replica's log is an idle channel
}

// options are the arguments that make this ssh a master, which runs no command.
func (m *master) options(ctx context.Context, silence time.Duration) []string {
	args := []string{"-N",
		"-o", fmt.Sprintf("ServerAliveInterval=%d", aliveInterval/time.Second),
		"-o", fmt.Sprintf("ServerAliveCountMax=%d", silence/aliveInterval),
	}
	for _, option := range masterOptions {
		args = append(args, "-o", option)
	}
	for _, option := range newerOptions {
		if m.command(ctx, m.program, "-o", option, "-V").Run() == nil {
			args = append(args, "-o", option)
		}
	}
	return args
}
