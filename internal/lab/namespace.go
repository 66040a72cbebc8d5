package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// outerNetwork is the environment variable that names the network namespace of the process that made this one's.
const outerNetwork = "LAB_OUTER_NETWORK"

// ErrNoNamespace is the error when the machine lets this user make no namespace.
var ErrNoNamespace = errors.New("this machine refuses a user namespace with a network of its own")

// RunInNamespace runs this program again with the given arguments, in a network namespace that reaches nothing
// outside it. The namespace belongs to a new user namespace, so it needs no privilege. Both end with the program.
func RunInNamespace(ctx context.Context, stdout, stderr io.Writer, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env = append(os.Environ(), outerNetwork+"="+ownNetwork())
	cmd.Stdout, cmd.Stderr = stdout, stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	runtime.LockOSThread() // The death signal follows the thread that forked.
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: %w", ErrNoNamespace, err)
	}
	return cmd.Wait()
}

// InNamespace reports whether RunInNamespace started this process.
func InNamespace() bool {
	outer := os.Getenv(outerNetwork)
	return outer != "" && outer != ownNetwork()
}

func ownNetwork() string {
	name, _ := os.Readlink("/proc/self/ns/net") // Without it, no process counts as being in a namespace.
	return name
}

// errOutside keeps the lab from changing the machine's own network.
var errOutside = errors.New("the lab changes the network only in a process that RunInNamespace started")

// SetUpNamespace brings up the namespace's loopback, and sets TCP's congestion control there unless that is "".
// It returns the name of the one in use.
func SetUpNamespace(congestion string) (string, error) {
	if !InNamespace() {
		return "", errOutside
	}
	if err := bringUp("lo"); err != nil {
		return "", err
	}
	if congestion != "" {
		if err := setIPv4("tcp_congestion_control", congestion); err != nil {
			return "", fmt.Errorf("%w: choose from net.ipv4.tcp_allowed_congestion_control, not %q", err, congestion)
		}
	}
	name, err := os.ReadFile(ipv4Settings + "tcp_congestion_control")
	return strings.TrimSpace(string(name)), err
}

const ipv4Settings = "/proc/sys/net/ipv4/"

func setIPv4(name, value string) error { return os.WriteFile(ipv4Settings+name, []byte(value), 0) }

func bringUp(device string) error {
	return configure(device, unix.SIOCSIFFLAGS, func(r *unix.Ifreq) error {
		r.SetUint16(unix.IFF_UP)
		return nil
	})
}

// configure makes one request of a network device.
func configure(device string, request uint, fill func(*unix.Ifreq) error) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	r, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	if err := fill(r); err != nil {
		return err
	}
	if err := unix.IoctlIfreq(fd, request, r); err != nil {
		return fmt.Errorf("configure %s: %w", device, err)
	}
	return nil
}

// openTUN makes a device that leads from 127.0.0.1 to peer. It is gone when the file is closed.
func openTUN(device string, peer [4]byte) (*os.File, error) {
	if !InNamespace() {
		return nil, errOutside
	}
	r, err := unix.NewIfreq(device)
	if err != nil {
		return nil, err
	}
	r.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/net/tun: %w", err)
	}
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, r); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("make the TUN device %s: %w", device, err)
	}
	tun := os.NewFile(uintptr(fd), device)
	err = errors.Join(
		setIPv4("conf/"+device+"/route_localnet", "1"), // Otherwise 127.0.0.1 may not leave the loopback device.
		configure(device, unix.SIOCSIFADDR, func(r *unix.Ifreq) error { return r.SetInet4Addr([]byte{127, 0, 0, 1}) }),
		configure(device, unix.SIOCSIFDSTADDR, func(r *unix.Ifreq) error { return r.SetInet4Addr(peer[:]) }),
		bringUp(device))
	if err != nil {
		tun.Close()
		return nil, err
	}
	return tun, nil
}
