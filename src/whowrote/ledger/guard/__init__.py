"""What ranking has found, and what people have decided: risks, suspensions, trust and reviews."""
