package lab

import (
	"fmt"
	"os"
	"path/filepath"
)

// FTP is a vsftpd that lets anyone write to one folder.
type FTP struct {
	*Process
	URL string
	// DataPorts are those of its passive transfers.
	DataPorts []int
}

// StartFTP serves root, and keeps its own files in dir. With onePort it makes one transfer at a time.
func StartFTP(dir, root string, onePort bool) (*FTP, error) {
	port, config := FreePort(), filepath.Join(dir, "vsftpd.conf")
	server := &FTP{
		Process: &Process{Name: "vsftpd", Path: "/usr/sbin/vsftpd", Args: []string{config}, Log: config + ".log"},
		URL:     "ftp://" + Loopback(port) + "/",
	}
	text := fmt.Appendf(nil, `listen=YES
listen_address=127.0.0.1
listen_port=%d
run_as_launching_user=YES
anonymous_enable=YES
no_anon_password=YES
anon_root=%s
write_enable=YES
anon_upload_enable=YES
anon_mkdir_write_enable=YES
anon_other_write_enable=YES
`, port, root)
	if onePort {
		server.DataPorts = []int{FreePort()}
		text = fmt.Appendf(text, "pasv_min_port=%d\npasv_max_port=%[1]d\n", server.DataPorts[0])
	}
	if err := os.WriteFile(config, text, 0o600); err != nil {
		return nil, err
	}
	if err := server.Start(); err != nil {
		return nil, err
	}
	return server, server.Await(func() error { return listens(Loopback(port)) })
}
