# Orthanc sends each CT image that it stores to ctqfm, and gets the denoised series back.
#   ORTHANC_PASSWORD=... docker compose -f docker/compose.yaml up --build
# Needs Compose 2.23.1 or later. See docs/node.md.
services:
  orthanc:
    image: jodogne/orthanc:1.12.4
    restart: unless-stopped
    ports: # for this machine alone; drop 127.0.0.1 from the second line to let a scanner in
      - 127.0.0.1:8042:8042
      - 127.0.0.1:4242:4242
    configs:
      - { source: orthanc.json, target: /etc/orthanc/orthanc.json }
      - { source: route.lua, target: /etc/orthanc/route.lua }
    volumes:
      - archive:/var/lib/orthanc/db

  ctqfm:
    build: ..
    restart: unless-stopped
    command: >-
      serve --port 11112 --spool /home/ctqfm/spool --send-to ORTHANC@orthanc:4242
      --listen 0.0.0.0 --allow ORTHANC@orthanc
    volumes:
      - spool:/home/ctqfm

volumes:
  archive:
  spool:

configs:
  orthanc.json:
    content: |
      {
        "DicomAet": "ORTHANC",
        "DicomPort": 4242,
        "HttpPort": 8042,
        "RemoteAccessAllowed": true,
        "AuthenticationEnabled": true,
        "RegisteredUsers": {"orthanc": "${ORTHANC_PASSWORD:?choose a password for the web page}"},
        "StorageDirectory": "/var/lib/orthanc/db",
        "IndexDirectory": "/var/lib/orthanc/db",
        "DicomModalities": {"ctqfm": ["CTQFM", "ctqfm", 11112]},
        "LuaScripts": ["route.lua"]
      }
  route.lua:
    content: |
      function OnStoredInstance(id, tags, metadata, origin)
        if tags['Modality'] == 'CT' then SendToModality(id, 'ctqfm') end
      end
