package lab

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// FreePort returns a loopback TCP port that no other lab will pick while this process lives, so a killed server can
// come back on it. It lies below the range from which the kernel serves outgoing connections.
func FreePort() int {
	for {
		port := 12000 + rand.IntN(20000)
		// The UDP port of the same number is the reservation, and is left open on purpose.
		fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
		if err != nil {
			panic(fmt.Errorf("reserve a port: %w", err))
		}
		if syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil {
			if l, err := net.Listen("tcp", Loopback(port)); err == nil {
				l.Close()
				return port
			}
		}
		_ = syscall.Close(fd)
	}
}

// Loopback is the address of a port on this machine.
func Loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Scratch makes a private folder that is removed when this process ends, however it ends.
func Scratch() (string, error) {
	dir, err := os.MkdirTemp("", "metrelay-lab-")
	if err != nil {
		return "", err
	}
	// The shell reads a pipe that only this process holds open, and gives our children a second to die.
	sweeper := exec.Command("sh", "-c", `read _; sleep 1; rm -rf "$0"`, dir)
	sweeper.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := sweeper.StdinPipe(); err != nil {
		return "", err
	}
	if err := sweeper.Start(); err != nil {
		return "", err
	}
	go sweeper.Wait() //nolint:errcheck // It never returns; it keeps the pipe from the garbage collector.
	return dir, nil
}

// Root is the top folder of the source tree that holds the working directory.
func Root() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("find metrelay's source tree from the working directory: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

// Cache is where scripts/install puts the brokers and tools.
func Cache() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "metrelay"), err
}

// Build compiles the named programs, such as "metctl", into dir.
func Build(ctx context.Context, dir string, programs ...string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", dir+"/")
	for _, name := range programs {
		cmd.Args = append(cmd.Args, "./"+name)
	}
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", strings.Join(programs, ", "), err, out)
	}
	return nil
}

// writeFiles writes texts under dir, by relative path.
func writeFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// composeFile reads a configuration file that the lab shares with compose/.
func composeFile(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(root, "compose", name))
	return string(text), err
}
