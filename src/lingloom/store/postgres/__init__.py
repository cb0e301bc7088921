"""What only PostgreSQL needs: sessions that can be lost, and other machines that can die."""
