"""HTTP/1.1 on llhttp, for both sides of the gateway: a framework costs more than all the guards."""
