package settings

import "regexp"

// HiddenPassword stands for a password in a message, as it does in net/url.
const HiddenPassword = "xxxxx"

var (
	// An address that was mistaken for a path may have lost a slash, or have backslashes.
	loginPassword     = regexp.MustCompile(`(\w\w:[/\\]+[^\s:/\\@]*:)[^\s@]*(?:@[^\s@,/]*)*@`)
	parameterPassword = regexp.MustCompile(`(?i)(password=)[^\s&"]+`)
)

// HidePasswords hides the password of each address in a text: in its login, and among its parameters.
func HidePasswords(text string) string {
	text = loginPassword.ReplaceAllString(text, "${1}"+HiddenPassword+"@")
	return parameterPassword.ReplaceAllString(text, "${1}"+HiddenPassword)
}
