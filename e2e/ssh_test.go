//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/airlift/airlift/e2e/internal/machine"
)

// startSSH lets the desk log in to the nodes by their names: as root, or as admin, who has sudo.
// /root and /tmp are the host's own, so neither side uses them. As on a hardened node, no program
// runs from the folder for temporary files.
func (s *site) startSSH(nodes ...*host) {
	s.t.Helper()
	desk := s.desk
	desk.run("ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/desk_key")
	desk.write("/etc/ssh/ssh_config", "IdentityFile /etc/ssh/desk_key\nIdentitiesOnly yes\nUserKnownHostsFile /etc/ssh/nodes\n")
	bin := filepath.Join(desk.Dir, "bin")
	check(os.MkdirAll(bin, 0o755))
	check(os.WriteFile(filepath.Join(bin, "ssh"), []byte("#!/bin/sh\nexec /usr/bin/ssh -F /etc/ssh/ssh_config \"$@\"\n"), 0o755))

	for _, node := range nodes {
		node.write("/etc/ssh/desk_key.pub", desk.read("/etc/ssh/desk_key.pub"))
		node.run(`ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/node_key
			mkdir -p /run/sshd /run/tmp /var/lib/admin; mount -t tmpfs -o noexec tmpfs /run/tmp
			useradd --home-dir /var/lib/admin --password '*' --no-user-group --no-log-init admin
			printf '%%s\n' "Defaults secure_path=$PATH" 'Defaults env_keep+=TMPDIR' 'admin ALL=(root) NOPASSWD: ALL' > /etc/sudoers
			printf '%%s\n' 'HostKey /etc/ssh/node_key' 'AuthorizedKeysFile /etc/ssh/desk_key.pub' \
				"SetEnv PATH=$PATH HOME=/var/lib/admin TMPDIR=/run/tmp" > /etc/ssh/sshd_config`)
		check(node.Define(machine.Unit{Name: "sshd", Script: `exec "$(command -v sshd)" -D -e`, Ready: "ss -ltn | grep -q ':22 '"}))
		node.run("systemctl start sshd")
		desk.run("echo %s >> /etc/ssh/nodes; echo %s %s >> /etc/hosts",
			quote(fmt.Sprint(node.Name, " ", node.read("/etc/ssh/node_key.pub"))), node.ip, node.Name)
	}
}
