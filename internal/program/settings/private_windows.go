package settings

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

func protectFile(file *os.File) error { return protect(file.Name()) }

// MakePrivateDir makes a folder that other users cannot enter. One that exists stays as it is.
func MakePrivateDir(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return protect(path)
}

// protect leaves a path to the system, the administrators and this user, since Windows ignores a file's mode and
// ProgramData lets every user read. A list that inherits nothing is kept: it may name a service's account.
func protect(path string) error {
	present, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err == nil && present != nil {
		if control, _, _ := present.Control(); control&windows.SE_DACL_PROTECTED != 0 {
			return nil
		}
	}
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return err
	}
	private, err := windows.SecurityDescriptorFromString("D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;" +
		user.User.Sid.String() + ")")
	if err != nil {
		return err
	}
	list, _, err := private.DACL()
	if err != nil {
		return err
	}
	const change = windows.DACL_SECURITY_INFORMATION | windows.PROTECTED_DACL_SECURITY_INFORMATION
	err = windows.SetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, change, nil, nil, list, nil)
	if errors.Is(err, windows.ERROR_NOT_SUPPORTED) { // FAT, as on a USB stick, has no permissions
		return nil
	}
	return err
}
