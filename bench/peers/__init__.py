"""The engines that Kerntune is compared with."""
