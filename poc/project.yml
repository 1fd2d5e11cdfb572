# An NVFlare project for real hosts. Copy it, put in your own names, and run `fedmolar provision`.
api_version: 3
name: fedmolar
description: Third molar and mandibular canal study

participants:
  # The server's name must be the host name under which the sites reach it.
  - {name: server.example.org, type: server, org: coordinator, fed_learn_port: 8002}
  # A site's name appears in the report. Use letters, digits and hyphens.
  # Leave out a site that makes its own key with `fedmolar keys request`.
  - {name: clinic-a, type: client, org: clinic_a}
  - {name: clinic-b, type: client, org: clinic_b}
  - {name: clinic-c, type: client, org: clinic_c}
  # NVFlare wants an administrator's name in the form of an e-mail address. No mail is sent.
  - {name: coordinator@example.org, type: admin, org: coordinator, role: project_admin}

builders:
  - path: nvflare.lighter.impl.workspace.WorkspaceBuilder
  - path: nvflare.lighter.impl.static_file.StaticFileBuilder
    args: {config_folder: config}
  - path: nvflare.lighter.impl.cert.CertBuilder
  - path: nvflare.lighter.impl.signature.SignatureBuilder
