//go:build linux

package containerd

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// rulesFor lets a run's replicas reach each other and the outside, whatever the
// policy of FORWARD, and shuts out other runs and other machines. The rules are
// by table, and each goes ahead of those before it.
//
// CNI's firewall plugin and the bridge plugin's ipMasq would run iptables dozens
// of times for each replica, and leave their chains behind.
func rulesFor(bridge string, subnet netip.Prefix) map[string][]string {
	return map[string][]string{
		"filter": {
			fmt.Sprintf("FORWARD -o %s -j DROP", bridge),
			fmt.Sprintf("FORWARD -o %s -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT", bridge),
			fmt.Sprintf("FORWARD -i %s ! -o %s+ -j ACCEPT", bridge, bridgePrefix),
			fmt.Sprintf("FORWARD -i %s -o %[1]s -j ACCEPT", bridge),
		},
		"nat": {fmt.Sprintf("POSTROUTING -s %s ! -o %s -j MASQUERADE", subnet, bridge)},
	}
}

// setRules replaces the rules that name a bridge.
func setRules(ctx context.Context, bridge string, rules map[string][]string) error {
	var script strings.Builder
	for table, chain := range map[string]string{"filter": "FORWARD", "nat": "POSTROUTING"} {
		present, err := runFirewallTool(ctx, "", "iptables", "--wait", "--table", table, "--list-rules", chain)
		if err != nil {
			return err
		}
		var changes string
		for line := range strings.Lines(present) {
			if rule, ok := strings.CutPrefix(line, "-A "); ok && strings.Contains(rule, " "+bridge+" ") {
				changes += "-D " + rule
			}
		}
		for _, rule := range rules[table] {
			changes += "-I " + rule + "\n"
		}
		if changes != "" {
			fmt.Fprintf(&script, "*%s\n%sCOMMIT\n", table, changes)
		}
	}
	if script.Len() == 0 {
		return nil
	}
	_, err := runFirewallTool(ctx, script.String(), "iptables-restore", "--wait", "--noflush")
	return err
}

func firewallTool(name string) string {
	return findProgram(name, append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin", "/sbin"))
}

func runFirewallTool(ctx context.Context, input, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, slow)
	defer cancel()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, firewallTool(name), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(complaints.Bytes()))
	}
	return string(out), nil
}
