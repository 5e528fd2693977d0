package auth

import "github.com/airlift/airlift/internal/credential"

// Login is a credential for one registry. The zero value is no login.
type Login = credential.Login

// Access is all that a node needs to pull from the mirror. The output folder keeps it in node/.
type Access struct {
	// Login is zero for a mirror that allows anonymous pulls, and with --no-credentials.
	Login Login
	// CA, ClientCert and ClientKey are PEM, and may be empty.
	CA, ClientCert, ClientKey []byte
}
