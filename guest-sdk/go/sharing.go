package sandplug

import (
	"time"

	sharing "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_sharing"
)

// SandboxSharing makes credentials for one sandbox. Each works for whoever holds it,
// past the policy and the audit trail, for a lifetime of at most sharing.max-lifetime.
type SandboxSharing struct{ sandbox *Sandbox }

// Sharing returns the way to let others into the sandbox.
func (s *Sandbox) Sharing() SandboxSharing { return SandboxSharing{s} }

// A SignedURL carries its own credential.
type SignedURL struct {
	URL       string
	ExpiresAt time.Time
}

// DownloadURL says where to GET a file. It needs the policy's sharing.files, and
// files.read for the path.
func (s SandboxSharing) DownloadURL(path string, lifetime time.Duration) (SignedURL, error) {
	return sign(func() result[sharing.SignedUrl] {
		return sharing.DownloadUrl(s.sandbox.handle, path, seconds(lifetime))
	})
}

// UploadURL says where to POST a file, as a multipart form with one part, named
// "file". It needs the policy's sharing.files, and files.write for the path.
func (s SandboxSharing) UploadURL(path string, lifetime time.Duration) (SignedURL, error) {
	return sign(func() result[sharing.SignedUrl] {
		return sharing.UploadUrl(s.sandbox.handle, path, seconds(lifetime))
	})
}

// PortURL reaches a port with no headers, as a browser needs. It needs the
// policy's sharing.ports, and [Ports].
func (s SandboxSharing) PortURL(port uint16, lifetime time.Duration) (SignedURL, error) {
	return sign(func() result[sharing.SignedUrl] {
		return sharing.SignedPortUrl(s.sandbox.handle, port, seconds(lifetime))
	})
}

func sign(call func() result[sharing.SignedUrl]) (SignedURL, error) {
	signed, err := ask(call)
	if err != nil {
		return SignedURL{}, err
	}
	return SignedURL{signed.Url, timeAt(signed.ExpiresAtMillis)}, nil
}

// RevokeURLs retires every URL so far. The provider may take half a minute to refuse them.
func (s SandboxSharing) RevokeURLs() error {
	return errorOf(ask(func() done { return sharing.RevokeUrls(s.sandbox.handle) }))
}

// TokenOptions say what a token allows, which is never more than the plugin may do itself.
type TokenOptions struct {
	// Processes allows commands and terminals. Needs [Processes] and [Terminals].
	Processes bool
	// Files allows reading and writing every file. Needs files.read and files.write for "/".
	Files bool
	// Ports allows reaching these private ports. Needs [Ports].
	Ports []uint16
}

// An AccessToken is a bearer token for the provider's own API in one sandbox.
type AccessToken struct {
	Token string
	// URL is the base of that API.
	URL       string
	ExpiresAt time.Time
}

// CreateToken makes a token, which cannot be revoked. It needs the policy's sharing.tokens.
func (s SandboxSharing) CreateToken(lifetime time.Duration, o TokenOptions) (AccessToken, error) {
	made, err := ask(func() result[sharing.AccessToken] {
		options := sharing.MakeTokenOptions(seconds(lifetime))
		defer options.Drop()
		if o.Processes {
			options.AllowProcesses()
		}
		if o.Files {
			options.AllowFiles()
		}
		for _, port := range o.Ports {
			options.AllowPort(port)
		}
		return sharing.CreateToken(s.sandbox.handle, options)
	})
	if err != nil {
		return AccessToken{}, err
	}
	return AccessToken{made.Token, made.Url, timeAt(made.ExpiresAtMillis)}, nil
}
